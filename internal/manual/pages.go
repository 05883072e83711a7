package manual

import "paddock/internal/paths"

// Home is the variable that every program reads.
var Home = Entry{"PADDOCK_HOME", "The state directory, in place of ~/Library/Paddock on macOS and ~/.local/state/paddock on Linux. " +
	"Every program of an installation must have the same one."}

var (
	help        = Entry{"--help", "Print how the program is used."}
	showVersion = Entry{"--version", "Print the version."}
	idleExit    = Entry{"PADDOCK_IDLE_EXIT", "How long an executor that was started on demand stays when idle (default: 10m)."}
	relayState  = Entry{"--state DIR", `Where the relay keeps its devices (default: "relay" in Paddock's state).`}
	relayJSON   = Entry{"--json", "Print JSON."}
)

// Gateway is the page of paddock-gateway.
var Gateway = Page{
	Program: paths.Gateway, Summary: "serve Paddock's tools to MCP clients",
	Commands: []Command{{
		Usage:    "paddock-gateway stdio|serve|relay [OPTION...]",
		Text:     "The program that MCP clients talk to. It holds no policy: the executor judges every call.",
		Options:  []Entry{help, showVersion},
		Examples: []string{"paddock-gateway --version"},
	}, {
		Usage: "paddock-gateway stdio --workspace DIR... [--scopes LIST] [--contract FILE]",
		Text:  `Serve the client that started it, on standard input and output. "adminctl setup CLIENT" adds this command to a client's settings.`,
		Options: []Entry{
			{"--workspace DIR...", "The directories that the client may work in; may be repeated."},
			{"--scopes LIST", "What the client may do (default: read,write,exec,git,browser)."},
			{"--contract FILE", `Narrow it further, to one task; see "adminctl contract".`},
		},
		Examples: []string{"paddock-gateway stdio --workspace ~/src/shop", "paddock-gateway stdio --workspace ~/src/shop ~/notes --scopes read"},
	}, {
		Usage: "paddock-gateway serve [--listen ADDR] [--public-url URL] [--trusted-proxy LIST]",
		Text: `Serve over HTTP at /mcp, from inside a sandbox, to clients that sign in with a code from "adminctl connect". ` +
			`Put a reverse proxy in front of it for HTTPS, or see "adminctl relay pair".`,
		Options: []Entry{
			{"--listen ADDR", "An address and port, or a port of the loopback (default: 127.0.0.1:7223)."},
			{"--public-url URL", "Where clients reach the proxy."},
			{"--trusted-proxy LIST", "The addresses or ranges whose X-Forwarded-For is believed (default: none)."},
		},
		Examples: []string{"paddock-gateway serve --public-url https://paddock.example.com --trusted-proxy 127.0.0.1"},
	}, {
		Usage: "paddock-gateway relay --public-url URL [OPTION...]",
		Text:  "On a server, give each paired computer the host name LABEL.DOMAIN, and pass its visitors' TLS on unopened.",
		Options: []Entry{
			{"--public-url URL", "The relay's own address."},
			{"--listen ADDR", "An address and port, or a port of every address (default: 443)."},
			{"--acme-directory URL", "Where its own certificate comes from (default: Let's Encrypt)."},
			{"--ca FILE", "More authorities to trust for that server."},
			{"--cert FILE", "A certificate of your own instead."},
			{"--key FILE", "That certificate's key."},
			{"--trusted-proxy LIST", "The addresses or ranges of TCP balancers, which must send a PROXY header."},
			relayState,
		},
		Examples: []string{"paddock-gateway relay --public-url https://relay.example.com"},
	}, {
		Usage: "paddock-gateway relay invite LABEL [OPTION...]",
		Text:  "Print a code that pairs one computer with the relay, once.",
		Options: []Entry{
			{"--name TEXT", "What list calls the device (default: its label)."},
			{"--for DURATION", "How long the code lasts (default: 10m, and 24h at most)."},
			relayState, relayJSON,
		},
		Examples: []string{"paddock-gateway relay invite laptop --for 1h"},
	}, {
		Usage:    "paddock-gateway relay list | rename DEVICE NAME | revoke DEVICE",
		Text:     "List the relay's devices, rename one, or end its pairing.",
		Options:  []Entry{relayState, relayJSON},
		Examples: []string{"paddock-gateway relay list --json", "paddock-gateway relay rename laptop 'Work laptop'", "paddock-gateway relay revoke laptop"},
	}},
	Environment: []Entry{Home, {"PADDOCK_WORKSPACE", "The directories of stdio, separated by colons, when it has no --workspace."}, idleExit},
}

// Executor is the page of paddock-executor.
var Executor = Page{
	Program: paths.Executor, Summary: "hold Paddock's policy and state, and do the work that calls ask for",
	Commands: []Command{{
		Usage: "paddock-executor [OPTION...]",
		Text: "The daemon that judges and records every call, and starts the sandboxes. " +
			`You need not run it: paddock-gateway and adminctl start one when none answers, and "adminctl install" makes it a service.` +
			"\n\nIt exits with 3 if another executor has the state directory, and with 1 on any other failure.",
		Options: []Entry{
			{"--on-demand", "Exit when idle, and make way for a newer executor."},
			{"--service", "Take over from an executor that was started on demand, as soon as it is idle."},
			{"--ready-fd N", "Close this descriptor once the sockets listen, or write the error to it."},
			{"--reset-passphrase", `Forget the passphrase, take back every widening, and exit. "adminctl passphrase reset" runs this.`},
			{"--restore FILE", `Restore a backup, with the passphrase on standard input, and exit. "adminctl restore" runs this.`},
			help, showVersion,
		},
		Examples: []string{"paddock-executor", "paddock-executor --service"},
	}},
	Environment: []Entry{
		Home, idleExit,
		{"PADDOCK_NOTIFICATIONS", "If it is off, a new request raises no desktop notification."},
		{"PADDOCK_BROWSER", "The browser, by its name or its absolute path."},
		{"PADDOCK_BROWSER_IDLE", "How long an unused browser lasts (default: 10m)."},
		{"PADDOCK_BWRAP", "On Linux, the absolute path of the bubblewrap to use."},
		{"PADDOCK_DNS", "The ADDRESS:PORT of a DNS server to ask in place of the system's resolver."},
	},
}

// Desktopd is the page of paddock-desktopd.
var Desktopd = Page{
	Program: paths.Desktopd, Summary: "operate native apps for Paddock's desktop tools",
	Commands: []Command{{
		Usage: "paddock-desktopd [OPTION...]",
		Text: "The daemon that holds the system's desktop permissions. It has no policy, and asks the executor before each act. " +
			`"adminctl install --desktop" makes it a service, which on macOS is the only way to run it.`,
		Options:  []Entry{{"--observation-ttl DURATION", "How long an observation's refs can be used (default: 5m)."}, help, showVersion},
		Examples: []string{"paddock-desktopd", "paddock-desktopd --observation-ttl 1m"},
	}},
	Environment: []Entry{Home},
}
