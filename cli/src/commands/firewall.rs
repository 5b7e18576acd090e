//! `lanfirst firewall`.

use std::env;

use if_addrs::IfAddr;
use ipnet::Ipv4Net;
use lanfirst_host::Error;
use serde_json::json;

use crate::args::Options;
use crate::console::console;
use crate::firewall::{self, Finding, Line, Need};

pub fn run(fix: bool, options: &Options) -> Result<(), Error> {
    let need = need(options)?;
    let mut findings = firewall::inspect(&need);
    if fix && findings.iter().any(|(_, finding)| !commands(finding).is_empty()) {
        findings.iter().flat_map(|(_, finding)| commands(finding)).try_for_each(firewall::run_as_administrator)?;
        console().note("Added a rule that lets in neighbours on private networks.");
        findings = firewall::inspect(&need);
        // Its own commands have just said that the rules are there.
        findings
            .iter_mut()
            .filter(|(_, it)| matches!(it, Finding::Unreadable(_)))
            .for_each(|(_, it)| *it = Finding::Open);
    }
    if findings.is_empty() {
        let object = json!({"event": "firewall", "firewall": null, "needed": false, "commands": []});
        return console().result(
            "No rule is needed: neither ufw nor firewalld is installed. Other firewalls are not looked at.",
            &object,
        );
    }
    for (name, finding) in &findings {
        let (needed, text) = match finding {
            Finding::Off => (Some(false), "it is off, so no rule is needed"),
            Finding::Open => (Some(false), "it lets neighbours in, so no rule is needed"),
            Finding::Missing(_) => (Some(true), "a rule is needed"),
            Finding::Unreadable(_) => (None, "only an administrator can read its rules; run this with sudo"),
            Finding::Manual(step) => (Some(true), &step[..]),
        };
        let object = json!({"event": "firewall", "firewall": name, "needed": needed, "message": text, "commands": commands(finding)});
        console().result(format_args!("{name}: {text}"), &object)?;
    }
    match findings.iter().map(|(_, finding)| finding).find(|finding| !matches!(finding, Finding::Off | Finding::Open)) {
        None => Ok(()),
        Some(Finding::Manual(_)) => Err(Error::Other("neighbours may not get in until that is done".into())),
        Some(_) if fix => {
            Err(Error::Other("the rule has no effect; a policy of your organisation may override it".into()))
        }
        Some(_) => Err(Error::Other("neighbours may not get in; `lanfirst firewall --fix` adds the rule".into())),
    }
}

fn commands(finding: &Finding) -> &[Line] {
    if let Finding::Missing(lines) | Finding::Unreadable(lines) = finding { lines } else { &[] }
}

fn need(options: &Options) -> Result<Need, Error> {
    let failed = |error| Error::Other(format!("cannot look at this machine: {error}"));
    let (config, mut networks) = (options.config()?, Vec::new());
    for interface in if_addrs::get_if_addrs().map_err(failed)? {
        let is_used = match config.interfaces.is_empty() {
            true => interface.is_oper_up() && !interface.is_p2p(),
            false => config.interfaces.contains(&interface.name),
        };
        if let IfAddr::V4(address) = &interface.addr
            && is_used
            && address.ip.is_private()
        {
            networks.extend(
                Ipv4Net::new(address.ip, address.prefixlen).map(|network| (interface.name.clone(), network.trunc())),
            );
        }
    }
    Ok(Need::new(env::current_exe().map_err(failed)?, config.node.announce_ports, config.port, networks))
}
