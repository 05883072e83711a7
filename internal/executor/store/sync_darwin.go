package store

import "os"

// syncData needs F_FULLFSYNC, which Sync uses: nothing less empties the drive's cache.
func syncData(f *os.File) error { return f.Sync() }
