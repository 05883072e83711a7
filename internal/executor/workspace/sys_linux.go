package workspace

import "golang.org/x/sys/unix"

// aclAttribute is where Linux keeps a file's access control list.
const aclAttribute = "system.posix_acl_access"

func sysExchange(dir int, a, b string) error {
	return unix.Renameat2(dir, a, dir, b, unix.RENAME_EXCHANGE)
}

// sysFlush returns once the file or directory is on the disk.
func sysFlush(fd int) error { return unix.Fsync(fd) }

// sysFlushOrdered has the file reach the disk before anything that is written later.
func sysFlushOrdered(fd int) error { return unix.Fsync(fd) }

// sysFlushMember is called on each file of a large tree, and sysFlushTree once
// afterwards. Together they do what sysFlush on each would, at far less cost.
func sysFlushMember(int) error { return nil }

func sysFlushTree(fd int) error { return unix.Syncfs(fd) }

// sysDropInheritedACL takes away what a new file got from its directory's default list.
func sysDropInheritedACL(fd int) { _ = unix.Fremovexattr(fd, aclAttribute) }
