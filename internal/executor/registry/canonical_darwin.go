package registry

import (
	"os"

	"golang.org/x/sys/unix"

	"paddock/internal/paths"
)

// canonical is the one spelling of a directory's path. The file system ignores
// letter case and Unicode form, so only the kernel knows it.
func canonical(dir string) (string, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return paths.OnDisk(int(file.Fd()))
}
