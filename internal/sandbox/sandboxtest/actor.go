package sandboxtest

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// RunActor belongs in TestMain. If a script ran the test binary as `$ACTOR act ...`,
// it does what no shell can do on both systems, and exits.
func RunActor() {
	if len(os.Args) < 3 || os.Args[1] != "act" {
		return
	}
	if err := act(os.Args[2], os.Args[3:]); err != nil {
		fmt.Println(err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func act(verb string, args []string) error {
	switch verb {
	case "dial":
		return dial(args[0], args[1])
	case "serve": // Until its input ends, after calling itself once.
		listener, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		defer listener.Close()
		if err := dial(args[0], listener.Addr().String()); err != nil {
			return err
		}
		return linger()
	case "fetch":
		conn, err := net.DialTimeout("tcp", args[0], Patience) //nolint:gosec // The address is a test's own listener.
		if err == nil {
			_, err = io.Copy(os.Stdout, conn)
		}
		return err
	case "greet": // Until its input ends, after printing its port.
		listener, err := net.Listen("tcp", args[0])
		if err != nil {
			return err
		}
		go greet(listener, "job")
		fmt.Println(listener.Addr().(*net.TCPAddr).Port)
		return linger()
	case "hold": // So many MiB, until its input ends.
		mib, err := strconv.Atoi(args[0])
		if err != nil {
			return err
		}
		memory := make([]byte, mib<<20)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		defer runtime.KeepAlive(memory)
		return linger()
	case "detach":
		sleeper := exec.Command("sleep", "300")
		sleeper.Stdout, sleeper.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Setsid: true}
		return sleeper.Start()
	case "rename": // mv would fall back to copying.
		return os.Rename(args[0], args[1])
	}
	return fmt.Errorf("no such act: %s", verb)
}

func dial(network, address string) error {
	conn, err := net.DialTimeout(network, address, 10*time.Second) //nolint:gosec // The address is a test's own listener.
	if err == nil {
		conn.Close()
	}
	return err
}

func linger() error {
	fmt.Println("ready")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}
