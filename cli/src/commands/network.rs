//! `lanfirst peers` and `lanfirst status`.

use lanfirst_core::announce::Refusal;
use lanfirst_host::text::{printable, printable_path};
use lanfirst_host::{Error, Id, InterfaceStatus, Invite, Status};
use serde_json::json;

use crate::args::{Options, Tls};
use crate::console::{bytes, console, count};
use crate::neighbours::{Neighbour, look};
use crate::settings::{NOT_OFFERED, fingerprint};

const NO_GROUP: &str = "This machine is in no group, so it neither announces nor links. \
                        Run `lanfirst group new NAME`, or `lanfirst group join INVITE`.";

pub fn peers(options: &Options) -> Result<(), Error> {
    let groups = options.groups()?;
    if groups.is_empty() {
        console().note(NO_GROUP);
        return Ok(());
    }
    let (peers, status) = look(options, &groups)?;
    for peer in &peers {
        console().result(peer.line(), &peer.object())?;
    }
    if peers.is_empty() {
        diagnose(&status, options).iter().for_each(|line| console().note(line));
    }
    Ok(())
}

pub fn status(options: &Options) -> Result<(), Error> {
    let (state, groups) = (options.state()?, options.groups()?);
    let (id, holdings, (peers, status)) = (state.id()?, state.holdings(), look(options, &groups)?);
    let totals = state.totals().inspect_err(|problem| console().warn(problem)).unwrap_or_default();
    holdings.problems.iter().for_each(|problem| console().warn(problem));
    let names: Vec<(Id, &str)> = groups.iter().map(|group| (group.keys().fingerprint(), group.name())).collect();
    let name_of = |id: Id| names.iter().find(|(other, _)| *other == id).map(|&(_, name)| name);
    let holdings = holdings.entries.iter().filter_map(|holding| Some((holding, name_of(holding.group)?)));

    let mut lines = Vec::new();
    let mut section = |title: &str, rows: Vec<String>| {
        let rows = if rows.is_empty() { vec!["none".into()] } else { rows };
        let titles = [title].into_iter().chain(std::iter::repeat(""));
        lines.extend(titles.zip(rows).map(|(title, row)| format!("{title:<12}{}", printable(row))));
    };
    section("id", vec![id.to_string()]);
    section("state", vec![printable_path(state.path())]);
    section("interfaces", status.interfaces.iter().map(interface_line).collect());
    section("groups", groups.iter().map(|group| format!("{}  {}", group.name(), fingerprint(group))).collect());
    section("neighbours", peers.iter().map(Neighbour::line).collect());
    let rows = holdings
        .clone()
        .map(|(held, group)| format!("{}  {}  {group}", printable_path(&held.path), bytes(held.length)));
    section("holdings", rows.collect());
    let saved =
        format!("{} came from neighbours, and {} from origins", bytes(totals.lan_bytes), bytes(totals.origin_bytes));
    section("saved", vec![saved]);
    let is_served = state.is_served();
    section(
        "served",
        vec![format!(
            "{}{}",
            bytes(totals.served_bytes),
            if is_served { "".into() } else { format!("; {NOT_OFFERED}") }
        )],
    );

    let interfaces = status.interfaces.iter().map(|interface| {
        let InterfaceStatus { name, addresses, skipped, problems, .. } = interface;
        json!({"name": name, "addresses": addresses, "in_use": skipped.is_none(), "skipped": skipped, "problems": problems})
    });
    let holdings = holdings
        .map(|(held, group)| json!({"path": held.path.to_string_lossy(), "bytes": held.length, "group": group}));
    let object = json!({
        "event": "status",
        "id": id.to_string(),
        "state_dir": state.path().to_string_lossy(),
        "interfaces": interfaces.collect::<Vec<_>>(),
        "groups": groups.iter().map(Invite::name).collect::<Vec<_>>(),
        "neighbours": peers.iter().map(Neighbour::object).collect::<Vec<_>>(),
        "holdings": holdings.collect::<Vec<_>>(),
        "lan_bytes": totals.lan_bytes,
        "origin_bytes": totals.origin_bytes,
        "served_bytes": totals.served_bytes,
        "serving": is_served,
    });
    console().result(lines.join("\n"), &object)
}

/// What was tried, what was refused, and what to check.
fn diagnose(status: &Status, options: &Options) -> Vec<String> {
    let counters = &status.counters;
    let (rounds, dials) = (count(counters.announced as usize, "announcement"), count(counters.dials as usize, "dial"));
    let mut lines =
        vec![format!("Nobody was found elsewhere, after {rounds} and {dials} ({} failed).", counters.failed_dials)];
    lines.extend(status.interfaces.iter().map(|interface| format!("  {}", interface_line(interface))));
    // Each announcement comes by IPv4 and by IPv6, our own included, so duplicates mean nothing.
    for (reason, number) in counters.refused.iter().filter(|(reason, _)| **reason != Refusal::Duplicate) {
        lines.push(format!("  refused {}: {reason}", count(*number as usize, "datagram")));
    }

    let in_use = || status.interfaces.iter().filter(|interface| interface.skipped.is_none());
    let checks = [
        (in_use().next().is_none(), "no interface is of use: connect to the LAN, or name one with --interface".into()),
        (
            counters.refused.contains_key(&Refusal::Foreign),
            "a lanfirst in another group was heard: do both machines have the same invite?".into(),
        ),
        (counters.refused.contains_key(&Refusal::Version), "another protocol version was heard: upgrade both".into()),
        (counters.failed_dials > 0 && !options.peer.is_empty(), "is the --peer address right, with its port?".into()),
        (true, "is `lanfirst serve`, `share` or `get --stay` running on the other machine, in this group?".into()),
        (true, format!("does each firewall {}?", status.firewall_rule)),
        (options.tls == Tls::Never, "a filter may allow only TLS: leave out --tls never".into()),
        (options.tls == Tls::Always, "the other machine may not accept TLS: leave out --tls always".into()),
        (counters.accepted == 0, "if the network drops multicast, as guest Wi-Fi may, add --peer HOST".into()),
    ];
    lines.push("To check:".into());
    lines.extend(checks.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| format!("  - {line}")));
    lines
}

fn interface_line(interface: &InterfaceStatus) -> String {
    let addresses = interface.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let state = match (interface.skipped, interface.announce_port) {
        (Some(reason), _) => format!("skipped, since {reason}"),
        (None, Some(port)) => format!("in use as {addresses}, with multicast on UDP port {port}"),
        (None, None) => format!("in use as {addresses}, without multicast"),
    };
    let problems: String = interface.problems.iter().map(|problem| format!("; {problem}")).collect();
    format!("{}: {state}{problems}", interface.name)
}
