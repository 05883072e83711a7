package handover

import (
	"encoding/json"
	"errors"
	"io"
	"time"

	"paddock/internal/paths"
	"paddock/internal/socket"
)

const (
	parcelTimeout = 10 * time.Second
	maxDeposit    = 64 << 10
)

// Parcel is a socket from which value can be read.
func Parcel[T any](value T) (Socket, error) {
	ours, theirs, err := socket.Pair()
	if err != nil {
		return nil, err
	}
	go func() {
		defer ours.Close()
		_ = ours.SetDeadline(time.Now().Add(parcelTimeout))
		_ = json.NewEncoder(ours).Encode(value) // The reader finds out.
	}()
	return theirs, nil
}

// Deposit is a socket whose one JSON value replaces the file at path. The answer is empty, or says why it did not.
func Deposit(path string) (Socket, error) {
	ours, theirs, err := socket.Pair()
	if err != nil {
		return nil, err
	}
	go func() {
		defer ours.Close()
		_ = ours.SetDeadline(time.Now().Add(parcelTimeout))
		var value json.RawMessage
		err := json.NewDecoder(io.LimitReader(ours, maxDeposit)).Decode(&value)
		if err == nil {
			err = paths.Replace(path, value, 0o600)
		}
		if err != nil {
			_, _ = io.WriteString(ours, err.Error()) // The depositor may have gone.
		}
	}()
	return theirs, nil
}

// Fetch is the asker's end of Parcel.
func Fetch[T any](line *Line, kind Kind) (value T, err error) {
	conn, err := line.Dial(kind)
	if err != nil {
		return value, err
	}
	defer conn.Close()
	err = json.NewDecoder(conn).Decode(&value)
	return value, err
}

// Store is the asker's end of Deposit.
func Store[T any](line *Line, kind Kind, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	conn, err := line.Dial(kind)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write(encoded); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if len(answer) > 0 {
		return errors.New(string(answer))
	}
	return err
}
