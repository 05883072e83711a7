package allow

import "slices"

// Shape is what a reading command's operands are, and so how it can be kept to some of the tree.
type Shape int

// The shapes.
const (
	// Whole commands cannot be kept to part of the tree.
	Whole Shape = iota
	// Refs commands print nothing of the tree.
	Refs
	// Names commands print the names of any part of the tree, or settings.
	Names
	// Files commands take pathspecs.
	Files
	// History commands take commits and then pathspecs.
	History
	// Exact commands take commits and plain paths, and print only what those name.
	Exact
)

const many = -1

type entry struct {
	shape Shape
	// operands is the most that it takes.
	operands int
	options  options
	// fixed is given to git first, whatever the line says.
	fixed string
	// check returns what is allowed instead, for a line that is not.
	check func(*Command) string
}

const (
	noDrivers = "--no-ext-diff --no-textconv"

	diffOptions options = ` -p|-u|--patch -s|--no-patch -U|--unified= --raw --stat? --numstat --shortstat --dirstat? --summary --compact-summary
		--patch-with-stat --name-only --name-status --diff-filter= --check --binary --full-index --abbrev? -z -R -a|--text
		-M|--find-renames? -C|--find-copies? -B|--break-rewrites? --no-renames -D|--irreversible-delete -S= -G= --pickaxe-regex --pickaxe-all
		-w|--ignore-all-space -b|--ignore-space-change --ignore-space-at-eol --ignore-cr-at-eol --ignore-blank-lines -I|--ignore-matching-lines=
		--word-diff?plain,porcelain,none --word-diff-regex= -W|--function-context --inter-hunk-context= --minimal --patience --histogram
		--diff-algorithm= --no-prefix --src-prefix= --dst-prefix= --relative --ignore-submodules? --no-ext-diff --no-textconv` + noColor
	noColor       options = ` --no-color --color?never,auto`
	formatOptions options = ` --oneline --pretty? --format= --date= --relative-date --abbrev-commit --no-abbrev-commit --parents --graph`
	logOptions    options = ` --decorate? --no-decorate --source --no-notes --use-mailmap`
	limitOptions  options = ` -NUM -n|--max-count= --skip= --since= --after= --until= --before= --author= --committer= --grep= --all-match --invert-grep
		-i|--regexp-ignore-case -E|--extended-regexp -F|--fixed-strings -P|--perl-regexp`
	walkOptions = limitOptions + ` --all --branches? --tags? --remotes? --not --merges --no-merges --min-parents= --max-parents= --first-parent
		--reverse --topo-order --date-order --author-date-order --left-right --left-only --right-only --cherry --cherry-pick --cherry-mark
		--boundary --ancestry-path --full-history --simplify-merges --simplify-by-decoration --no-walk?`
	mergeDiffOptions options = ` -m -c --cc --diff-merges=off,none,first-parent,1,separate,combined,c,dense-combined,cc`
	refFilters       options = ` --contains~ --no-contains~ --merged~ --no-merged~ --points-at= --sort= --format= --ignore-case` + noColor
)

var reads = map[string]entry{
	"status": {shape: Files, operands: many, options: `-s|--short -b|--branch --long --porcelain? -z -u|--untracked-files? --ignored?
		--ignore-submodules? --show-stash --ahead-behind --no-ahead-behind --renames --no-renames`},
	"diff": {shape: History, operands: many, fixed: noDrivers, options: `--staged|--cached --merge-base --exit-code --quiet --cc --ours --theirs --base` + diffOptions},
	"log": {shape: History, operands: many, fixed: noDrivers,
		options: `--follow -L= -g|--walk-reflogs` + walkOptions + formatOptions + logOptions + mergeDiffOptions + diffOptions},
	"show": {shape: History, operands: many, fixed: noDrivers, options: `-NUM -q|--quiet --first-parent` + formatOptions + logOptions + mergeDiffOptions + diffOptions},
	"blame": {shape: Exact, operands: 2, fixed: "--no-textconv", options: `-L= -l -s -t -w -M? -C? -e|--show-email -f|--show-name -n|--show-number
		-p|--porcelain --line-porcelain --date= --abbrev? --root --first-parent --since= --ignore-rev=`},
	"grep": {shape: History, operands: many, fixed: "--no-textconv", options: `-e= --and --or --not --all-match --cached -NUM -i|--ignore-case -w|--word-regexp
		-v|--invert-match -E|--extended-regexp -F|--fixed-strings -P|--perl-regexp -G|--basic-regexp -n|--line-number --column -h -H -I -a|--text
		-l|--name-only|--files-with-matches -L|--files-without-match -c|--count -o|--only-matching -q|--quiet -z|--null -r|--recursive --max-depth= -m|--max-count=
		-A|--after-context= -B|--before-context= -C|--context= -p|--show-function -W|--function-context --heading --break --full-name` + noColor},
	"ls-files": {shape: Files, operands: many, options: `-c|--cached -d|--deleted -m|--modified -o|--others -i|--ignored -s|--stage -u|--unmerged -t -v -z
		--directory --no-empty-directory --exclude-standard -x|--exclude= --error-unmatch --full-name --eol --deduplicate --abbrev?`},
	"ls-tree":  {shape: Names, operands: many, options: `-d -r -t -z -l|--long --name-status|--name-only --full-name --full-tree --abbrev?`},
	"cat-file": {shape: Exact, operands: 2, options: `-p -t -s -e`},
	"rev-list": {shape: History, operands: many, options: `--count` + walkOptions + formatOptions},
	"shortlog": {shape: History, operands: many, options: `-s|--summary -n|--numbered -e|--email -c|--committer --group=author,committer --format= --all
		--no-merges --first-parent --since= --after= --until= --before= --author= --grep=`, check: func(c *Command) string {
		if !c.Has("", "--all") {
			// With no commit it would read a log from its input.
			c.Words = append(c.Words, Word{Value: "HEAD"})
		}
		return ""
	}},
	"rev-parse": {shape: Refs, operands: many, options: `--verify -q|--quiet --short? --abbrev-ref? --symbolic --symbolic-full-name --all --branches? --tags? --remotes?
		--show-toplevel --show-prefix --show-cdup --git-dir --absolute-git-dir --git-common-dir --is-inside-work-tree --is-inside-git-dir
		--is-bare-repository --is-shallow-repository --show-object-format`},
	"merge-base":   {shape: Refs, operands: many, options: `-a|--all --is-ancestor --fork-point --octopus --independent`},
	"describe":     {shape: Refs, operands: many, options: `--tags --all --always --long --abbrev? --exact-match --contains --match= --exclude= --first-parent --dirty?`},
	"name-rev":     {shape: Refs, operands: many, options: `--name-only --tags --always`},
	"cherry":       {shape: Refs, operands: 3, options: `-v|--verbose --abbrev?`},
	"show-ref":     {shape: Refs, operands: many, options: `--head --heads --tags --verify -q|--quiet -d|--dereference -s|--hash? --abbrev?`},
	"for-each-ref": {shape: Refs, operands: many, options: `--count=` + refFilters},
	"symbolic-ref": {shape: Refs, operands: 1, options: `--short -q|--quiet`},
	"branch": {shape: Refs, operands: many, check: listing,
		options: `-l|--list -a|--all -r|--remotes -v|--verbose --show-current --abbrev? --no-abbrev` + refFilters},
	"tag":            {shape: Refs, operands: many, check: listing, options: `-l|--list -n?` + refFilters},
	"reflog show":    {shape: Refs, operands: 1, fixed: noDrivers, options: `--all` + limitOptions + formatOptions + logOptions + noColor},
	"stash list":     {shape: Refs, fixed: noDrivers, options: limitOptions + formatOptions + noColor},
	"stash show":     {shape: Whole, operands: 1, options: diffOptions, check: stashShow},
	"remote":         {shape: Refs, options: `-v|--verbose`},
	"remote get-url": {shape: Refs, operands: 1, options: `--push --all`},
	"config": {shape: Names, operands: 1, options: `--get --get-all --get-regexp -l|--list --local --bool --int --name-only -z|--null`, check: func(c *Command) string {
		return hintIf(c.Has("--list") == (len(c.Operands()) == 1), "give one key, or --list")
	}},
	"check-ignore":  {shape: Exact, operands: many, options: `-v|--verbose -n|--non-matching -q|--quiet --no-index`},
	"check-attr":    {shape: Exact, operands: many, options: `-a|--all --cached`},
	"count-objects": {shape: Refs, options: `-v|--verbose -H|--human-readable`},
	"version":       {shape: Refs},
}

const (
	mergeChoices options = ` -X|--strategy-option=ours,theirs,patience,ignore-space-change,ignore-all-space,ignore-space-at-eol,ignore-cr-at-eol`
	pickOptions          = ` -n|--no-commit -m|--mainline= -s|--signoff --no-edit --continue --skip --abort --quit` + mergeChoices
)

var writes = map[string]entry{
	"add": {operands: many, options: `-A|--all -u|--update -f|--force -N|--intent-to-add --no-all --renormalize -n|--dry-run -v|--verbose`},
	"commit": {operands: many, options: `-m|--message= -a|--all -o|--only -i|--include --fixup= --squash= --allow-empty --allow-empty-message
		-s|--signoff --cleanup= --no-edit -n|--no-verify -q|--quiet`, check: func(c *Command) string {
		return hintIf(c.Has("--all") && (len(c.Operands()) > 0 || c.Has("--only", "--include")), "give either -a or paths")
	}},
	"restore": {operands: many, options: `-S|--staged -q|--quiet`, check: func(c *Command) string {
		return hintIf(!c.Has("--staged"), "restore --staged unstages; "+useStash)
	}},
	"reset": {operands: many, options: `--mixed -q|--quiet`},
	"rm": {operands: many, options: `--cached -r --ignore-unmatch -n|--dry-run -q|--quiet`, check: func(c *Command) string {
		return hintIf(!c.Has("--cached"), "rm --cached stops tracking a file; to delete one, use file_manage and then add its path")
	}},
	"mv": {operands: many, options: `-v|--verbose`, check: func(c *Command) string {
		return hintIf(len(c.Operands()) < 2, "give what to move, and then where to")
	}},
	"branch": {operands: many, options: `-d|--delete -m|--move --no-track -q|--quiet`, check: func(c *Command) string {
		n := len(c.Operands())
		return hintIf(n == 0 || c.Has("--delete") && c.Has("--move") || n > 2 && !c.Has("--delete"),
			"it runs branch NAME [START], branch -m [OLD] NEW and branch -d NAME...; git_read lists branches")
	}},
	"tag": {operands: 2, options: `-a|--annotate -m|--message=`, check: func(c *Command) string {
		return hintIf(len(c.Operands()) == 0 || c.Has("--annotate") && !c.Has("--message"), "it runs tag [-m MESSAGE] NAME [COMMIT]; git_read lists tags")
	}},
	"switch": {operands: 1, fixed: "--no-guess --no-overwrite-ignore", options: `-c|--create= -d|--detach --no-track -q|--quiet`, check: func(c *Command) string {
		return hintIf(!c.Has("--create", "--detach") && len(c.Operands()) == 0, "name a branch")
	}},
	"merge": {operands: 1, check: goingOn, options: `-m|--message= --ff --no-ff --ff-only --squash --commit --no-commit --no-edit --signoff --log? --no-log
		--stat -n|--no-stat -q|--quiet --no-verify --allow-unrelated-histories --continue --abort --quit` + mergeChoices},
	"cherry-pick": {operands: many, check: goingOn, options: `-x --allow-empty --keep-redundant-commits` + pickOptions},
	"revert":      {operands: many, check: goingOn, options: pickOptions},
	"stash push":  {operands: many, options: `-m|--message= -u|--include-untracked -k|--keep-index -S|--staged -q|--quiet`},
	"stash apply": {operands: 1, options: `--index -q|--quiet`},
	"stash pop":   {operands: 1, options: `--index -q|--quiet`},
	"init": {operands: 1, options: `-b|--initial-branch= -q|--quiet`, check: func(c *Command) string {
		return hintIf(len(c.Operands()) == 1 && c.Operands()[0] != ".", "init makes the workspace itself a repository; job_run can make one beneath it")
	}},
}

func hintIf(refused bool, hint string) string {
	if refused {
		return hint
	}
	return ""
}

// listing keeps branch and tag from making one.
func listing(c *Command) string {
	lists := c.Has("--list", "-n", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")
	return hintIf(len(c.Operands()) > 0 && !lists, "give --list before a pattern; git_write makes a "+c.Name)
}

// stashShow keeps git's choice of a summary, which any option turns into a patch.
func stashShow(c *Command) string {
	if len(c.Words) == len(c.Values("")) {
		c.Words = slices.Insert(c.Words, 0, Word{Option: "--stat"})
	}
	c.fixed = []string{"--no-ext-diff", "--no-textconv"}
	return ""
}

// goingOn wants either commits, or one word on a command that has stopped.
func goingOn(c *Command) string {
	if c.Has("--continue", "--skip", "--abort", "--quit") {
		return hintIf(len(c.Options("--no-edit")) > 2 || len(c.Operands()) > 0, "give --continue, --skip, --abort or --quit alone")
	}
	return hintIf(len(c.Operands()) == 0, "name a commit")
}

const useStash = "stash push puts changes aside without losing them"

// advice names the way to what a refused command, or command and option, was probably for. It ends in "; ".
func advice(refused string) string {
	var way string
	switch refused {
	case "checkout":
		way = "switch changes branches, restore --staged unstages, and " + useStash
	case "commit --amend", "rebase", "reset", "filter-branch", "update-ref", "replace":
		way = "history is never rewritten: add a commit, merge or revert; reset only unstages, and " + useStash
	case "commit --author", "commit --date":
		way = "commits carry the operator's name and the present time"
	case "clean":
		way = "file_manage deletes files, and stash push -u puts untracked ones aside"
	case "restore", "switch -f", "switch --force", "switch --discard-changes", "switch -m", "switch --merge":
		way = useStash
	case "stash drop", "stash clear":
		way = "a stash goes only once stash pop has applied it"
	case "branch -D", "branch -f", "branch --force", "branch -M", "switch -C", "switch --force-create", "tag -f", "tag --force", "tag -d", "tag --delete":
		way = "nothing is forced, so choose another name; branch -d deletes a merged branch"
	case "commit -S", "commit --gpg-sign", "tag -s", "tag --sign":
		way = "signing is not supported"
	case "push":
		way = "git_push publishes a branch"
	case "fetch", "pull":
		way = "git_fetch fetches, and merge takes the commits in"
	case "submodule":
		way = "submodules are not supported, beyond recording the commit of one that exists"
	case "lfs":
		way = "Git LFS is not supported"
	case "apply", "am":
		way = "file_patch applies a patch"
	case "config", "remote add", "remote remove", "remote rename", "remote set-url", "branch -u", "branch --set-upstream-to", "switch -t", "switch --track":
		way = "only the operator changes git's config"
	case "-C":
		way = "cwd says where git starts"
	default:
		return ""
	}
	return way + "; "
}
