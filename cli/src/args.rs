//! The command line.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use lanfirst_core::Id;
use lanfirst_core::bt::AllowedFast;
use lanfirst_host::Digest;

use crate::values;

const OVERVIEW: &str = "\
Examples:
  lanfirst run -- uv sync            packages come from neighbours first
  lanfirst share report.pdf          on one machine; prints a link
  lanfirst get 'magnet:?xt=...'      on another, with that link

  lanfirst group new office          once; prints an invite for `lanfirst group join`
  lanfirst get https://example.com/big.iso --stay

Environment:
  LANFIRST_GROUP   an invite, to be in that group for one run without storing it

Exit status:
  0 done, 1 other, 2 bad argument or input, 3 nobody has it, 4 partly downloaded,
  5 file system or space, 6 wrong hash, 130 or SIGINT cancelled";

/// Before going to the cloud, ask the LAN.
#[derive(Parser)]
#[command(name = "lanfirst", version, after_help = "Example:\n  lanfirst run -- uv sync", after_long_help = OVERVIEW)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run pip, uv, npm, cargo, conda, apt, hf or skopeo, with published files from the LAN
    #[command(after_help = "Examples:\n  lanfirst run -- uv sync\n  lanfirst run -- ./build.sh")]
    Run(RunArgs),
    /// Make, join and leave groups, whose members trade files
    #[command(subcommand, after_help = "Example:\n  lanfirst group new office")]
    Group(GroupCommand),
    /// Print a link to a file or a folder, and serve it until stopped
    #[command(after_help = "Examples:\n  lanfirst share photos\n  \
                            lanfirst share big.iso --origin https://example.com/big.iso")]
    Share(ShareArgs),
    /// Download from neighbours first, and from the origin only if need be
    #[command(after_help = "Examples:\n  lanfirst get 'magnet:?xt=...' -o photos\n  \
                            lanfirst get https://example.com/tools.tar.gz -o - | tar xz\n  \
                            lanfirst get --name dataset --update\n  \
                            lanfirst get --input urls.txt --dir downloads")]
    Get(Box<GetArgs>),
    /// Serve all that this machine has fetched or shared in its groups
    #[command(after_help = "Example:\n  lanfirst serve --proxy 127.0.0.1:3142")]
    Serve {
        /// Be an HTTP proxy for apt and a mirror of images too; a port alone is for this machine only
        #[arg(long, value_name = "ADDRESS:PORT", value_parser = values::listen_address)]
        proxy: Option<SocketAddr>,
    },
    /// Have this machine serve from each login on
    #[command(subcommand, after_help = "Example:\n  lanfirst service install")]
    Service(ServiceCommand),
    /// List what this machine offers, with each one's size, age, source and link
    #[command(after_help = "Example:\n  lanfirst holdings --json")]
    Holdings,
    /// Stop offering something. Your own file stays
    #[command(after_help = "Example:\n  lanfirst drop big.iso")]
    Drop {
        /// Its path, URL or link
        #[arg(value_name = "PATH_OR_SOURCE")]
        holding: PathBuf,
    },
    /// Show what this machine and the group have kept off the uplink, by day
    #[command(after_help = "Example:\n  lanfirst savings --prometheus")]
    Savings {
        /// Print the totals in Prometheus' text format
        #[arg(long)]
        prometheus: bool,
    },
    /// Show, limit or clear the cache
    #[command(after_help = "Example:\n  lanfirst cache --limit 50GB")]
    Cache {
        /// The most that it may hold from now on, such as 50GB
        #[arg(long, value_name = "SIZE", value_parser = values::limit)]
        limit: Option<u64>,
        /// Drop all that it holds
        #[arg(long)]
        clear: bool,
    },
    /// Look for neighbours for a moment, and say why if there are none
    #[command(after_help = "Example:\n  lanfirst peers --interface eth0")]
    Peers,
    /// Show this node's ID, interfaces, groups, neighbours, holdings and bytes saved
    #[command(after_help = "Example:\n  lanfirst status --json")]
    Status,
    /// Say whether the firewall needs a rule to let neighbours in
    #[command(after_help = "Example:\n  lanfirst firewall --fix")]
    Firewall {
        /// Add the rule, for private networks only; this asks for administrator rights
        #[arg(long)]
        fix: bool,
    },
    /// List unfinished downloads
    #[command(after_help = "Example:\n  lanfirst partials --clear")]
    Partials {
        /// Delete the data of those that are not running
        #[arg(long)]
        clear: bool,
    },
    /// List the files of a link or a .torrent file
    #[command(after_help = "Examples:\n  lanfirst inspect 'magnet:?xt=...'\n  lanfirst inspect debian.torrent --json")]
    Inspect {
        /// A link or magnet URI, or a .torrent file
        #[arg(required_unless_present = "name")]
        source: Option<OsString>,
        /// The latest share with this name, in place of a source
        #[arg(long, conflicts_with = "source")]
        name: Option<String>,
    },
    /// Print a peer's allowed-fast set (BEP 6), in order
    #[command(after_help = "Example:\n  lanfirst allowed-fast --info-hash aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa \
                            --pieces 1313 --ip 80.4.4.200 -k 7")]
    AllowedFast(AllowedFastArgs),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  lanfirst completions bash > ~/.local/share/bash-completion/completions/lanfirst"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    #[command(after_help = "Example:\n  lanfirst man | man -l -")]
    Man,
}

#[derive(Subcommand)]
pub enum GroupCommand {
    /// Make a group, join it, and print its invite
    #[command(after_help = "Example:\n  lanfirst group new office")]
    New {
        /// The group's name
        name: String,
    },
    /// Join a group by its invite
    #[command(after_help = "Example:\n  lanfirst group join lanfirst-aedqoby...")]
    Join {
        /// The line that `group new`, `invite` or `rotate` printed; - is stdin
        invite: String,
        /// Take the place of the group with that name, and keep its holdings
        #[arg(long)]
        replace: bool,
    },
    /// Give a group a new secret, keep its holdings, and print the new invite
    #[command(after_help = "Example:\n  lanfirst group rotate office")]
    Rotate {
        /// The group's name
        name: String,
    },
    /// Print a group's invite again. Whoever has it is a member
    #[command(after_help = "Example:\n  lanfirst group invite office")]
    Invite {
        /// The group's name
        name: String,
    },
    /// Leave a group. No file is deleted
    #[command(after_help = "Example:\n  lanfirst group leave office")]
    Leave {
        /// The group's name
        name: String,
    },
    /// List this machine's groups
    #[command(after_help = "Example:\n  lanfirst group list")]
    List,
}

#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Start `lanfirst serve` at each login, with this command's state folder and network flags
    #[command(after_help = "Example:\n  lanfirst service install --print")]
    Install {
        /// Only print what would be installed
        #[arg(long)]
        print: bool,
    },
    /// Stop it, and start it no more
    #[command(after_help = "Example:\n  lanfirst service remove")]
    Remove,
    /// Say whether it is installed, and whether it runs
    #[command(after_help = "Example:\n  lanfirst service status")]
    Status,
}

#[derive(Args)]
pub struct RunArgs {
    /// Also take from members what no publisher's hash covers
    #[arg(long)]
    pub trust_members: bool,
    /// Offer the group what takes a credential, too
    #[arg(long, hide_short_help = true)]
    pub share_private: bool,
    /// Never look at the traffic to this host or its subdomains
    #[arg(long, value_name = "HOST")]
    pub bypass: Vec<String>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct ShareArgs {
    /// The file or the folder
    pub path: PathBuf,
    /// Share it with whoever has the link, and not with a group
    #[arg(long, conflicts_with = "name")]
    pub one_off: bool,
    /// Let members get it by this name, until something later is shared under it
    #[arg(long)]
    pub name: Option<String>,
    /// Leave out what matches, such as .git or 'build/*.o'
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Share what symbolic links lead to, even outside the folder
    #[arg(long, hide_short_help = true)]
    pub follow_links: bool,
    /// Write a .torrent file too
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub torrent_out: Option<PathBuf>,
    /// The length of a piece, such as 256K [default: 2M]
    #[arg(long, value_name = "BYTES", value_parser = values::piece_size, hide_short_help = true)]
    pub piece_size: Option<u32>,
    /// A URL to fall back on: the same file, or the folder that holds the shared name
    #[arg(long, value_name = "URL")]
    pub origin: Vec<String>,
    /// A tracker to name in the link and the torrent
    #[arg(long, value_name = "URL", hide_short_help = true)]
    pub tracker: Vec<String>,
}

#[derive(Args)]
pub struct GetArgs {
    /// An http(s) URL, a link or magnet URI, or a .torrent file
    #[arg(value_name = "SOURCE", required_unless_present_any = ["input", "name"])]
    pub sources: Vec<String>,
    /// The latest share with this name, in place of a source
    #[arg(long, conflicts_with_all = ["sources", "input"])]
    pub name: Option<String>,
    /// Bring an existing target up to date; a file that you changed is kept as FILE.mine
    #[arg(long)]
    pub update: bool,
    /// Get only what matches, such as docs or '*.csv'
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,
    /// A file of sources, one a line; - is stdin
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// The resulting file or folder, or an existing folder to put it in; - is stdout
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// The folder to put the results in [default: the current one]
    #[arg(long, visible_alias = "output-dir", value_name = "DIR", conflicts_with = "output")]
    pub dir: Option<PathBuf>,
    /// Check the file's SHA-256, and find it on the LAN under any URL
    #[arg(long, value_name = "HEX", value_parser = values::sha256)]
    pub sha256: Option<[u8; 32]>,
    /// Check the file's SHA-512
    #[arg(long, value_name = "HEX", value_parser = values::sha512, hide_short_help = true)]
    pub sha512: Option<Digest>,
    /// Put a copy in the cache too
    #[arg(long)]
    pub keep: bool,
    /// Send a header to the URL's own host
    #[arg(short = 'H', long, value_name = "'K: V'")]
    pub header: Vec<String>,
    /// Trade the file in the group even if it takes credentials or is marked private
    #[arg(long, hide_short_help = true)]
    pub share_private: bool,
    /// Make no request to the origin
    #[arg(long)]
    pub lan_only: bool,
    /// The most bytes a second from the origin, such as 500K or 10MB
    #[arg(long, value_name = "RATE", value_parser = values::rate, hide_short_help = true)]
    pub origin_limit: Option<u64>,
    /// Replace files that exist; the other files in a folder stay
    #[arg(long)]
    pub force: bool,
    /// Go on serving the result until stopped
    #[arg(long, hide_short_help = true)]
    pub stay: bool,
    /// How long to go on with no source [default: 15, and 290 on I2P]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    pub patience: Option<u32>,
    #[command(flatten)]
    pub curl: CurlArgs,
}

#[derive(Args)]
#[command(next_help_heading = "As in curl")]
pub struct CurlArgs {
    /// Log in to the URL's own host
    #[arg(short, long, value_name = "USER:PASSWORD", hide_short_help = true)]
    pub user: Option<String>,
    /// Take logins from ~/.netrc
    #[arg(short, long, hide_short_help = true)]
    pub netrc: bool,
    /// Take logins from this file
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub netrc_file: Option<PathBuf>,
    /// Trust the authorities in this PEM file, and no others
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub cacert: Option<PathBuf>,
    /// An http, https, socks5 or socks5h proxy for origins
    #[arg(short = 'x', long, value_name = "URL", hide_short_help = true)]
    pub proxy: Option<String>,
    /// Print no progress, no messages and no errors
    #[arg(short, long, overrides_with = "silent", hide_short_help = true)]
    pub silent: bool,
    /// With -s, print errors all the same
    #[arg(short = 'S', long, overrides_with = "show_error", hide_short_help = true)]
    pub show_error: bool,
    /// Fail on an HTTP error, as it always does
    #[arg(short = 'f', long = "fail", overrides_with = "_fail", hide_short_help = true)]
    _fail: bool,
    /// Follow redirects, as it always does
    #[arg(short = 'L', long = "location", overrides_with = "_location", hide_short_help = true)]
    _location: bool,
    /// Name the file after its URL, as it does without -o
    #[arg(short = 'O', long = "remote-name", overrides_with = "_remote_name", hide_short_help = true)]
    _remote_name: bool,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("receiver").required(true))]
pub struct AllowedFastArgs {
    /// The torrent's v1 info hash
    #[arg(long, value_name = "HEX", value_parser = values::info_hash)]
    pub info_hash: Id,
    /// The number of its pieces
    #[arg(long, value_name = "N")]
    pub pieces: u32,
    /// The receiver's IP address
    #[arg(long, value_name = "ADDR", group = "receiver")]
    pub ip: Option<IpAddr>,
    /// The receiver's I2P destination hash, in hex or as a .b32.i2p name
    #[arg(long, value_name = "HEX", group = "receiver", value_parser = values::destination_hash)]
    pub dest_hash: Option<[u8; 32]>,
    /// The size of the set
    #[arg(short, default_value_t = AllowedFast::DEFAULT_K as u8)]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=AllowedFast::MAX_K as i64))]
    pub k: u8,
}

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Options {
    /// Where the identity, the groups and the list of holdings are kept
    #[arg(long, global = true, value_name = "DIR", env = "LANFIRST_STATE_DIR", hide_short_help = true)]
    pub state_dir: Option<PathBuf>,
    /// The group to use, of several
    #[arg(long, global = true, value_name = "NAME")]
    pub group: Option<String>,
    /// What drives the sockets
    #[arg(long, global = true, value_enum, default_value_t = Runtime::Smol, ignore_case = true, hide_short_help = true)]
    pub runtime: Runtime,
    /// Print one JSON object a line on stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// Say more; twice, say everything
    #[arg(short, long, global = true, action = ArgAction::Count, hide_short_help = true)]
    pub verbose: u8,
    /// Print only results and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// Use only this interface; `lo` keeps everything on this machine
    #[arg(long, global = true, value_name = "NAME", help_heading = "Network", hide_short_help = true)]
    pub interface: Vec<String>,
    /// The port for links [default: the first free one from 17500]
    #[arg(long, global = true, value_name = "TCP_PORT", help_heading = "Network", hide_short_help = true)]
    pub port: Option<u16>,
    /// Dial this member, where multicast is dropped
    #[arg(long, global = true, value_name = "HOST[:PORT]")]
    pub peer: Vec<String>,
    /// Whether links go inside TLS; auto does so where a filter allows nothing else
    #[arg(long, global = true, value_enum, value_name = "WHEN", default_value_t = Tls::Auto)]
    #[arg(ignore_case = true, help_heading = "Network", hide_short_help = true)]
    pub tls: Tls,
    /// How many peers are unchoked at once; 0 keeps everyone choked [default: 16]
    #[arg(long, global = true, value_name = "N", help_heading = "Network", hide_short_help = true)]
    pub upload_slots: Option<usize>,
    /// The check of allowed-fast sets that peers send [default: off, and lenient on I2P]
    #[arg(
        long,
        global = true,
        value_enum,
        value_name = "CHECK",
        ignore_case = true,
        help_heading = "Network",
        hide_short_help = true
    )]
    pub allowed_fast_check: Option<FastCheck>,

    /// Trade this one torrent by plain, unencrypted BitTorrent as well
    #[arg(long, global = true, help_heading = "BitTorrent", hide_short_help = true)]
    pub bittorrent: bool,
    /// The port for plain BitTorrent [default: the first free one from 6881]
    #[arg(long, global = true, value_name = "PORT", help_heading = "BitTorrent", hide_short_help = true)]
    pub bt_port: Option<u16>,
    /// Dial this BitTorrent peer; with --i2p, a .b32.i2p name
    #[arg(long, global = true, value_name = "HOST:PORT", help_heading = "BitTorrent", hide_short_help = true)]
    pub bt_peer: Vec<String>,
    /// Find BitTorrent peers by local discovery, which shows the info hash to the LAN
    #[arg(long, global = true, help_heading = "BitTorrent", hide_short_help = true)]
    pub lsd: bool,
    /// Announce to the torrent's HTTP trackers
    #[arg(long, global = true, help_heading = "BitTorrent", hide_short_help = true)]
    pub use_trackers: bool,

    /// Use I2P alone; a link then names our .b32.i2p address
    #[arg(long, global = true, help_heading = "I2P", hide_short_help = true)]
    pub i2p: bool,
    /// The I2P router's SAM bridge [default: 127.0.0.1:7656]
    #[arg(long, global = true, value_name = "HOST:PORT", help_heading = "I2P", hide_short_help = true)]
    pub sam: Option<String>,
    /// An option for the I2P session, such as inbound.length=1
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = values::i2p_option, help_heading = "I2P", hide_short_help = true)]
    pub i2p_option: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Runtime {
    Smol,
    Std,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FastCheck {
    Off,
    Lenient,
    Strict,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_sound_and_has_an_example() {
        Cli::command().debug_assert();
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.starts_with("Example"), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tls {
    Auto,
    Always,
    Never,
}
