package desktopd

import (
	"os"

	"paddock/internal/desktopd/macos"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

func openSeat() (seat.Seat, error) {
	// Otherwise macOS would ask the operator to give the permissions to the terminal, and so to all that runs in it.
	if os.Getppid() != 1 {
		return nil, fault.New(fault.Denied, "on macOS only launchd may start desktopd").WithHint("run `adminctl install --desktop`")
	}
	return macos.Open(macos.Frameworks...)
}
