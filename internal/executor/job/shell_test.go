package job

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/executor/job/output"
	"paddock/internal/pb"
)

// A busy executor may learn of a shell's end before it has read what the shell last reported.
func TestAShellsLastReportOutlivesIt(t *testing.T) {
	t.Parallel()
	for name, each := range map[string]struct{ reports, want string }{
		"it never began":     {"", "JOB_STATE_INTERRUPTED 0 /start"},
		"it ended the shell": {"1\x00", "JOB_STATE_EXITED 3 /start"},
		"it ended first":     {"1\x001 5 /next\x00", "JOB_STATE_EXITED 5 /next"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := output.New(filepath.Join(t.TempDir(), "log"), 1<<20)
			defer log.Close()
			for range 20 {
				s, err := openShell("/start")
				if err != nil {
					t.Fatal(err)
				}
				s.job = newJob(&pb.Job{State: pb.JobState_JOB_STATE_EXITED, ExitCode: new(int32(3))}, log)
				c := s.newCommand("")
				s.current = c
				// A shell that exits leaves some of its script unread, which resets the socket.
				if _, err := s.control.file.WriteString(reportLine(c.number)); err != nil {
					t.Fatal(err)
				}
				if _, err := s.theirs.WriteString(each.reports); err != nil {
					t.Fatal(err)
				}
				s.pump(log)
				s.drain()
				close(s.job.done)

				record := &pb.Job{State: pb.JobState_JOB_STATE_EXITED, ExitCode: new(int32(c.Wait().Code))}
				c.finish(record)
				if got := fmt.Sprintf("%v %d %s", record.GetState(), record.GetExitCode(), record.GetCwd()); got != each.want {
					t.Fatalf("got %q, want %q", got, each.want)
				}
			}
		})
	}
}

func TestAShellsReportOfALongDirectoryIsCut(t *testing.T) {
	t.Parallel()
	s := &shell{}
	s.current = s.newCommand("")
	report := "1 5 /" + strings.Repeat("d", 2*maxReportBytes)
	if s.listen([]byte(report)); s.current.reported || len(s.report) > maxReportBytes {
		t.Fatalf("before its end: reported is %v, and %d bytes are held", s.current.reported, len(s.report))
	}
	if s.listen([]byte{0}); !s.current.reported || "1 5 "+s.cwd != report[:maxReportBytes] {
		t.Errorf("reported is %v, with a directory of %d bytes", s.current.reported, len(s.cwd))
	}
}
