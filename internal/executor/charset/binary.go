package charset

import "bytes"

// SniffBytes is how far into a file a NUL makes it binary, as it does for git.
const SniffBytes = 8000

// IsBinary judges a file by its start. UTF-16 counts as binary, unless it has been decoded.
func IsBinary(content []byte) bool {
	return bytes.IndexByte(content[:min(len(content), SniffBytes)], 0) >= 0
}
