package desktopd

import (
	"paddock/internal/desktopd/linux"
	"paddock/internal/desktopd/seat"
)

func openSeat() (seat.Seat, error) { return linux.New(), nil }
