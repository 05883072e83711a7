package guard

import "golang.org/x/sys/unix"

// chmodAt never follows a link.
func chmodAt(dir int, name string, mode uint32) error {
	return unix.Fchmodat(dir, name, mode&0o7777, unix.AT_SYMLINK_NOFOLLOW)
}

func renameNew(from int, name string, to int, newName string) error {
	return unix.RenameatxNp(from, name, to, newName, unix.RENAME_EXCL)
}
