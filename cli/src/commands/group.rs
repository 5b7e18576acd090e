//! `lanfirst group`.

use std::io::{self, IsTerminal};

use lanfirst_host::text::printable;
use lanfirst_host::{Error, Invite};
use serde_json::json;

use crate::args::{GroupCommand, Options};
use crate::console::console;
use crate::settings::{find_group, fingerprint};
use crate::text::read_text;

pub fn run(command: GroupCommand, options: &Options) -> Result<(), Error> {
    let (state, console) = (options.state()?, console());
    let stored = || {
        let groups = state.groups();
        groups.problems.iter().for_each(|problem| console.warn(problem));
        groups.entries
    };
    match command {
        GroupCommand::New { name } => {
            if find_group(&state.groups().entries, &name).is_ok() {
                let line = format!("a group named \"{name}\" exists; `lanfirst group invite` prints its invite");
                return Err(Error::BadArgument(printable(line)));
            }
            print_invite(&state.create_group(&name)?)?;
            console.note("Keep this invite private. On each other machine, run `lanfirst group join INVITE`.");
            Ok(())
        }
        GroupCommand::Join { invite, replace } => {
            let text = if invite == "-" { read_text("-".as_ref())? } else { invite };
            let bad = |error| Error::BadArgument(format!("cannot use the invite: {error}; copy the whole line again"));
            let invite: Invite = text.parse().map_err(bad)?;
            if replace {
                state.replace_group(&invite)?;
                state.await_clients();
            } else {
                state.add_group(&invite)?;
            }
            console.note(format_args!("Joined {} ({}).", invite.name(), fingerprint(&invite)));
            console.json(&json!({"event": "joined", "name": invite.name(), "fingerprint": fingerprint(&invite)}))
        }
        GroupCommand::Rotate { name } => {
            let invite = state.rotate_group(find_group(&stored(), &name)?)?;
            state.await_clients();
            print_invite(&invite)?;
            console.note(format_args!(
                "{} is now {}. On each machine that stays, run `lanfirst group join --replace INVITE`.",
                invite.name(),
                fingerprint(&invite)
            ));
            Ok(())
        }
        GroupCommand::Invite { name } => print_invite(find_group(&stored(), &name)?),
        GroupCommand::Leave { name } => {
            // A damaged entry is not listed, and can still be left.
            if !state.remove_group(&name)? {
                find_group(&stored(), &name)?;
            }
            console.note(format_args!("Left {}.", name.trim()));
            console.json(&json!({"event": "left", "name": name.trim()}))
        }
        GroupCommand::List => {
            let groups = stored();
            if groups.is_empty() {
                console.note("This machine is in no group. Make one with `lanfirst group new NAME`.");
            }
            // A script gets the names alone.
            let print = |group: &Invite| {
                let more = if io::stdout().is_terminal() { format!("  {}", fingerprint(group)) } else { String::new() };
                let object = json!({"event": "group", "name": group.name(), "fingerprint": fingerprint(group)});
                console.result(printable(group.name()) + &more, &object)
            };
            groups.iter().try_for_each(print)
        }
    }
}

fn print_invite(invite: &Invite) -> Result<(), Error> {
    console().result(invite, &json!({"event": "invite", "name": invite.name(), "invite": invite.to_string(), "fingerprint": fingerprint(invite)}))
}
