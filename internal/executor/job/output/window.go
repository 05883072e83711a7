package output

// window holds the latest output in memory. It grows to its limit, then wraps.
type window struct {
	limit int64
	buf   []byte
	// base is the offset that buf[0] first held; end is the offset after the latest byte.
	base, end int64
}

func (w *window) empty() bool { return len(w.buf) == 0 }

func (w *window) span() span { return span{w.end - int64(len(w.buf)), w.end} }

// append takes the output at offset at, which follows what the window holds.
func (w *window) append(at int64, data []byte) {
	if w.empty() {
		w.base, w.end = at, at
	}
	for len(data) > 0 {
		var n int
		if room := int(w.limit) - len(w.buf); room > 0 {
			n = min(room, len(data))
			if need := len(w.buf) + n; need > cap(w.buf) {
				// The built-in growth is so gradual that it would copy a full window five times.
				w.buf = append(make([]byte, 0, min(4*need, int(w.limit))), w.buf...)
			}
			w.buf = append(w.buf, data[:n]...)
		} else {
			n = copy(w.buf[(w.end-w.base)%w.limit:], data)
		}
		data, w.end = data[n:], w.end+int64(n)
	}
}

// read fills buf from an offset within the window's span.
func (w *window) read(buf []byte, at int64) {
	if len(buf) > 0 {
		n := copy(buf, w.buf[(at-w.base)%w.limit:])
		copy(buf[n:], w.buf)
	}
}

func (w *window) last(n int64) []byte {
	buf := make([]byte, n)
	w.read(buf, w.end-n)
	return buf
}
