package reckless

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// system is what neither Linux nor macOS runs without, and where they keep people's files. It is in lower case.
	system = []string{
		"/", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib64", "/opt", "/root", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/usr/sbin", "/var", "/var/lib",
		"/applications", "/library", "/private", "/system", "/users", "/volumes",
	}
	disk = regexp.MustCompile(`^/dev/(r?disk|[shv]d[a-z]|xvd[a-z]|nvme\d|mmcblk\d|md\d|dm-\d|mapper/|root$)`)
	// everything is a last element that matches all of a directory, or all its dot files.
	everything = regexp.MustCompile(`^(\.|\.\?\?|\.\[[!^]\.\])?\*+$`)

	diskutilErases = regexp.MustCompile(`(?i)^(erase(disk|volume)|(zero|random|partition)disk|secureerase|reformat|delete(container|volume))$`)
	// findOptions narrow nothing. Any other test makes a deletion a chosen one.
	findOptions = []string{"-delete", "-exec", "-rf", "-f", "-r", "-depth", "-xdev", "-mindepth", "-type", "-print", "-H", "-L", "-P"}
)

// judge looks at a program that runs no other.
func (s *shell) judge(program string, options, operands []string) {
	has := func(words ...string) bool {
		return slices.ContainsFunc(operands, func(operand string) bool { return slices.Contains(words, operand) })
	}
	if hasOption(options, "", "--help") {
		return
	}
	switch program {
	case "rm":
		if hasOption(options, "rR", "--recursive") {
			s.sweeps("remove", operands)
		}
	case "find":
		if (slices.Contains(options, "-delete") || slices.Contains(options, "-exec") && has("rm")) && !slices.ContainsFunc(options, func(option string) bool { return !slices.Contains(findOptions, option) }) {
			s.sweeps("remove", operands)
		}
	case "chmod", "chown", "chgrp":
		if hasOption(options, "R", "--recursive") {
			s.sweeps("change the mode or owner of", operands)
		}
	case "dd":
		for _, operand := range operands {
			if target, ok := strings.CutPrefix(operand, "of="); ok {
				s.overwrites(target)
			}
		}
	case "tee", "shred", "blkdiscard", "wipefs":
		if program != "wipefs" || hasOption(options, "ao", "--all") {
			s.overwrites(operands...)
		}
	case "cp":
		s.overwrites(operands[max(len(operands)-1, 0):]...)
	case "sgdisk":
		if hasOption(options, "Zzo", "--zap-all") {
			s.overwrites(operands...)
		}
	case "diskutil":
		if slices.ContainsFunc(operands, diskutilErases.MatchString) {
			s.report(Finding{Harm: "erase a disk"})
		}
	case "shutdown", "reboot", "halt", "poweroff":
		s.halts(!slices.Contains(options, "-c"))
	case "systemctl", "launchctl":
		s.halts(has("poweroff", "reboot", "halt", "kexec"))
	case "init", "telinit":
		s.halts(has("0", "6"))
	case "kill":
		// The first word is the signal, so -1 after it is every process.
		if len(options) > 1 && slices.Contains(options[1:], "-1") || has("-1") {
			s.report(Finding{Harm: "end all of the user's processes"})
		}
	}
	// A file system in an image file harms nothing.
	if strings.HasPrefix(program, "mkfs") || strings.HasPrefix(program, "newfs") || program == "mke2fs" || program == "mkswap" {
		if slices.ContainsFunc(operands, func(operand string) bool { return strings.HasPrefix(s.absolute(operand), "/dev/") }) {
			s.report(Finding{Harm: "format a disk"})
		}
	}
}

func (s *shell) halts(does bool) {
	if does {
		s.report(Finding{Harm: "shut down or restart the machine"})
	}
}

func (s *shell) overwrites(names ...string) {
	for _, name := range names {
		if name = s.absolute(name); disk.MatchString(name) {
			s.report(Finding{Harm: "overwrite the disk " + strconv.Quote(name)})
		}
	}
}

// sweeps reports an act on all of the home directory, of one above it, or of one of the system's.
func (s *shell) sweeps(act string, names []string) {
	for _, name := range names {
		name = s.absolute(name)
		for everything.MatchString(path.Base(name)) {
			name = path.Dir(name)
		}
		switch lower := strings.ToLower(name); {
		case slices.Contains(system, lower):
			s.report(Finding{Harm: act + " everything in " + name})
		case strings.HasPrefix(strings.ToLower(s.home)+"/", lower+"/"):
			s.report(Finding{Harm: act + " everything in the home directory"})
		}
	}
}
