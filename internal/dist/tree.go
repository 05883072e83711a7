package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

type file struct {
	// path is relative, with slashes.
	path       string
	content    []byte
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

// source is a file of the checkout, under a new path.
func source(from, to string) (file, error) {
	content, err := os.ReadFile(from)
	return file{to, content, bytes.HasPrefix(content, []byte("#!"))}, err
}

// tree is files with nothing of the machine about them: no owner, time or inherited mode.
type tree []file

func (t tree) under(dir string) tree {
	moved := slices.Clone(t)
	for i := range moved {
		moved[i].path = path.Join(dir, moved[i].path)
	}
	return moved
}

func (t tree) sorted() tree {
	return slices.SortedFunc(slices.Values(t), func(a, b file) int { return strings.Compare(a.path, b.path) })
}

func (t tree) write(dir string) error {
	for _, f := range t {
		name := filepath.Join(dir, f.path)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil { //nolint:gosec // A release is public.
			return err
		}
		if err := os.WriteFile(name, f.content, f.mode()); err != nil {
			return err
		}
	}
	return nil
}

func (t tree) tarGz(date time.Time) ([]byte, error) {
	var plain bytes.Buffer
	archive := tar.NewWriter(&plain)
	for _, f := range t.sorted() {
		if err := archive.WriteHeader(&tar.Header{Name: f.path, Size: int64(len(f.content)), Mode: int64(f.mode()), ModTime: date}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.content); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return compress(plain.Bytes(), gzip.DefaultCompression)
}

func compress(plain []byte, level int) ([]byte, error) {
	var out bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&out, level)
	if err != nil {
		return nil, err
	}
	_, err = compressor.Write(plain)
	err = errors.Join(err, compressor.Close())
	return out.Bytes(), err
}

func (t tree) zip(date time.Time) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, f := range t.sorted() {
		header := &zip.FileHeader{Name: f.path, Method: zip.Deflate, Modified: date}
		header.SetMode(f.mode())
		entry, err := archive.CreateHeader(header)
		if err == nil {
			_, err = entry.Write(f.content)
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
