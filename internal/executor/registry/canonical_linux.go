package registry

import "path/filepath"

// canonical is the one spelling of a directory's path.
func canonical(dir string) (string, error) { return filepath.EvalSymlinks(dir + "/.") }
