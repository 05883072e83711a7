package browser

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// MaxUploadBytes bounds the files of one call together.
	MaxUploadBytes = 32 << 20
	// These two bound the downloads that wait to be taken.
	maxDownloadBytes = 1 << 30
	maxDownloads     = 20
	downloadDir      = "downloads"
)

// File is an upload. The page gets its contents, and the browser never a path.
type File struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Modified is in milliseconds since 1970.
	Modified int64  `json:"modified"`
	Data     []byte `json:"data"`
}

// upload fills a file input, or else clicks the target and answers the file chooser that it opens.
func (a acting) upload(ctx context.Context, g target, files []File) error {
	b := a.browser
	var from *world
	var done bool
	err := a.when(ctx, g, a.until, func(e element) error {
		got, err := e.ask(ctx, "upload", query{Ref: e.ref, Files: files})
		from, done = e.world, got.Done || err != nil
		return sent(err)
	})
	if err != nil || done {
		return err
	}
	if b.Kind == Attached {
		b.conn.post(from.session, proto.PageSetInterceptFileChooserDialog{Enabled: true})
		defer b.conn.post(from.session, proto.PageSetInterceptFileChooserDialog{})
	}
	b.locked(func() { a.chooser = nil })
	if err := a.click(ctx, g, pb.Manner_MANNER_LEFT); err != nil {
		return err
	}
	var chooser *proto.PageFileChooserOpened
	if !b.await(ctx, time.Now().Add(2*duePatience), func() bool { chooser = a.chooser; return chooser != nil }) {
		return fault.New(fault.InvalidArgument, "the target is no file input, and a click on it opened no file chooser").
			WithHint("the selector input[type=file] finds a hidden one too")
	}
	input, err := from.resolve(ctx, chooser.BackendNodeID)
	if err == nil {
		_, err = from.ask(ctx, "upload", query{Files: files}, input)
	}
	return sent(g.explain(err))
}

// download is a file that the browser writes to its own directory, under its id.
type download struct {
	id, name string
	bytes    float64
	// Only one call waits for it to be over, since it may never be.
	over, awaited bool
	// failure is why it is over and not there.
	failure string
}

func (b *Browser) downloadBegan(e proto.BrowserDownloadWillBegin) {
	if len(b.downloads) >= maxDownloads {
		b.conn.post("", proto.BrowserCancelDownload{GUID: e.GUID})
		return
	}
	b.downloads = append(b.downloads, &download{id: e.GUID, name: tool.Prefix(e.SuggestedFilename, 200)})
}

func (b *Browser) downloadProgressed(e proto.BrowserDownloadProgress) {
	i := slices.IndexFunc(b.downloads, func(d *download) bool { return d.id == e.GUID })
	if i < 0 {
		// One too many was over before it could be cancelled.
		if e.State == proto.BrowserDownloadProgressStateCompleted && b.Kind != Attached {
			b.discard(e.GUID)
		}
		return
	}
	d, total := b.downloads[i], 0.0
	d.bytes = max(e.ReceivedBytes, e.TotalBytes)
	for _, other := range b.downloads {
		total += other.bytes
	}
	switch {
	case d.over:
	case total > maxDownloadBytes:
		d.over, d.bytes, d.failure = true, 0, "downloads may take 1 GiB together"
		b.conn.post("", proto.BrowserCancelDownload{GUID: e.GUID})
	case e.State == proto.BrowserDownloadProgressStateCanceled:
		d.over, d.failure = true, "it broke off"
	case e.State == proto.BrowserDownloadProgressStateCompleted:
		d.over = true
	}
}

// TakeDownloads waits for the downloads under way, and hands each finished one to save. The name is the page's choice.
func (b *Browser) TakeDownloads(ctx context.Context, until time.Time, save func(name string, content io.Reader) error) (notes []string) {
	running := func(d *download) bool { return !d.over && !d.awaited }
	b.await(ctx, until, func() bool { return !slices.ContainsFunc(b.downloads, running) })
	var over []download
	b.locked(func() {
		b.downloads = slices.DeleteFunc(b.downloads, func(d *download) bool {
			if d.awaited = true; d.over {
				over = append(over, *d)
			}
			return d.over
		})
		if len(b.downloads) > 0 {
			notes = append(notes, fmt.Sprintf("downloads under way: %d; a later browser_act or browser_open saves them", len(b.downloads)))
		}
	})
	for _, d := range over {
		if d.failure == "" {
			if err := b.handOver(d, save); err != nil {
				d.failure = fault.From(err).Line()
			}
		}
		if b.discard(d.id); d.failure != "" {
			notes = append(notes, b.passwords.hide(fmt.Sprintf("the download %q was not saved: %s", d.name, d.failure)))
		}
	}
	return notes
}

// Unsaved counts the downloads that would end with the browser.
func (b *Browser) Unsaved() (count int) {
	b.locked(func() { count = len(b.downloads) })
	return count
}

var errNoDownload = errors.New("the browser left no such file")

// handOver follows no link out of the browser's directory, and waits on no pipe.
func (b *Browser) handOver(d download, save func(string, io.Reader) error) error {
	root, err := os.OpenRoot(b.files())
	if err != nil {
		return errNoDownload
	}
	defer root.Close()
	file, err := root.OpenFile(path.Join(downloadDir, path.Base(d.id)), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return errNoDownload
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxDownloadBytes {
		return errNoDownload
	}
	return save(b.passwords.hide(d.name), io.LimitReader(file, info.Size()))
}

func (b *Browser) discard(id string) {
	if root, err := os.OpenRoot(b.files()); err == nil {
		_ = root.Remove(path.Join(downloadDir, path.Base(id))) // The whole directory goes with the browser.
		root.Close()
	}
}
