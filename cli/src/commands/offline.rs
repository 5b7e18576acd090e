//! The commands that need no network.

use std::io;
use std::time::UNIX_EPOCH;

use clap::CommandFactory;
use indicatif::HumanDuration;
use lanfirst_core::bt::{AllowedFast, FastSeed};
use lanfirst_host::Error;
use lanfirst_host::text::printable_path;
use serde_json::json;

use crate::args::{AllowedFastArgs, Cli, Options};
use crate::console::{bytes, console};

pub fn partials(clear: bool, options: &Options) -> Result<(), Error> {
    let (state, console) = (options.state()?, console());
    let partials = state.partials();
    partials.problems.iter().for_each(|problem| console.warn(problem));
    if partials.entries.is_empty() {
        console.note("There are no unfinished downloads.");
    }
    let mut result = Ok(());
    for partial in &partials.entries {
        let cleared = (clear && !partial.in_use).then(|| state.clear_partial(partial));
        let is_cleared = cleared == Some(Ok(()));
        result = result.and(cleared.unwrap_or(Ok(())));
        let condition = match () {
            _ if is_cleared => "cleared".into(),
            _ if partial.in_use => "running".into(),
            _ => format!("stopped {} ago", HumanDuration(partial.modified.elapsed().unwrap_or_default())),
        };
        let object = json!({
            "event": "partial",
            "path": partial.target.to_string_lossy(),
            "bytes": partial.length,
            "staged_bytes": partial.staged_bytes,
            "modified": partial.modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()),
            "running": partial.in_use,
            "cleared": is_cleared,
        });
        let (path, size) = (printable_path(&partial.target), bytes(partial.staged_bytes));
        console.result(format_args!("{path}  {size} on disk  {condition}"), &object)?;
    }
    result
}

pub fn allowed_fast(args: &AllowedFastArgs) -> Result<(), Error> {
    let receiver = args.ip.map(FastSeed::of_ip).or(args.dest_hash.as_ref().map(FastSeed::of_destination_hash));
    let receiver = receiver.ok_or_else(|| Error::BadArgument("give --ip or --dest-hash".into()))?;
    let set = AllowedFast::new(receiver, &args.info_hash, args.pieces, args.k.into());
    let text = set.pieces().iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    console().result(text, &json!({"event": "allowed_fast", "pieces": set.pieces()}))
}

pub fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lanfirst", &mut script);
    console().raw(&script)
}

pub fn man() -> Result<(), Error> {
    let page = render_man().map_err(|error| Error::Other(format!("cannot make the manual page: {error}")))?;
    console().raw(&page)
}

/// One page, with a section for each command in place of a page for each.
fn render_man() -> io::Result<Vec<u8>> {
    let (root, mut page) = (Cli::command(), Vec::new());
    let man = clap_mangen::Man::new(root.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    for command in root.get_subcommands() {
        let name = format!("lanfirst {}", command.get_name());
        let nested = command.get_subcommands().map(|nested| (format!("{name} {}", nested.get_name()), nested));
        for (name, command) in nested.chain((!command.has_subcommands()).then(|| (name.clone(), command))) {
            let help = command.clone().bin_name(&name).disable_help_flag(true).render_help();
            page.extend(format!(".SS {name}\n{}", verbatim(&help.to_string())).bytes());
        }
    }
    page.extend(format!(".SH NOTES\n{}", verbatim(&root.get_after_help().unwrap_or_default().to_string())).bytes());
    man.render_version_section(&mut page)?;
    Ok(page)
}

fn verbatim(text: &str) -> String {
    let lines = text
        .lines()
        .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq")));
    format!(".nf\n{}.fi\n", lines.collect::<String>())
}
