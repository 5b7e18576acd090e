//! firewalld, in which each interface has the rules of one zone.

use ipnet::Ipv4Net;

use super::need::{Finding, Need, covers, lists_port};
use super::tool::{Line, Run};

const TOOL: &str = "firewall-cmd";
const NOT_RUNNING: i32 = 252;

pub(super) fn inspect(need: &Need, run: Run<'_>) -> Option<Finding> {
    if run(&[TOOL, "--state"])?.0 == NOT_RUNNING {
        return Some(Finding::Off);
    }
    let ask = |line: &[&str]| run(line).filter(|(status, _)| *status == 0).map(|(_, text)| text.trim().to_owned());
    let (mut missing, mut is_readable) = (Vec::<Line>::new(), true);
    for (interface, network, ports) in need.openings() {
        // Without one, the tool takes the default zone.
        let zone = ask(&[TOOL, &format!("--get-zone-of-interface={interface}")]).map(|zone| format!("--zone={zone}"));
        let tool: Vec<&str> = [TOOL].into_iter().chain(zone.as_deref()).collect();
        let settings = ask(&[&tool[..], &["--list-all"]].concat());
        is_readable &= settings.is_some();
        let settings = settings.unwrap_or_default();
        if !ports
            .range
            .clone()
            .all(|port| settings.lines().any(|line| admits(line.trim(), network, ports.protocol, port)))
        {
            let (protocol, ports) = (ports.protocol, ports.text('-'));
            let rule = format!(
                r#"--add-rich-rule=rule family="ipv4" source address="{network}" port port="{ports}" protocol="{protocol}" accept"#
            );
            // Adding it twice needs no reload, which would drop the rules that others have added for now.
            for ending in [&[&rule[..]][..], &["--permanent", &rule]] {
                missing.push(tool.iter().chain(ending).map(ToString::to_string).collect());
            }
        }
    }
    Some(if is_readable { Finding::of(need, missing) } else { Finding::Unreadable(missing) })
}

/// Whether one line of a zone's settings lets this port in.
fn admits(line: &str, network: Ipv4Net, protocol: &str, port: u16) -> bool {
    let words: Vec<&str> =
        line.split_whitespace().map(|word| word.rsplit('=').next().unwrap_or(word).trim_matches('"')).collect();
    let is_open =
        |item: &&str| item.split_once('/').is_some_and(|(ports, kind)| kind == protocol && lists_port(ports, port));
    match words[..] {
        ["target:", "ACCEPT"] => true,
        ["ports:", ref items @ ..] => items.iter().any(is_open),
        ["rule", "ipv4", "source", source, "accept"] => covers(source, network),
        ["rule", "ipv4", "source", source, "port", ports, kind, "accept"] => {
            covers(source, network) && kind == protocol && lists_port(ports, port)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::super::need::example;
    use super::*;

    #[test]
    fn a_zone_is_open_by_its_target_its_ports_or_a_rich_rule() {
        let rich = |source| {
            format!(
                "rich rules:\n\trule family=\"ipv4\" source address=\"{source}\" port port=\"17500-17510\" protocol=\"tcp\" accept"
            )
        };
        for (settings, commands) in [
            ("target: default\n  ports: 80/tcp\n  source-ports: 1-65535/tcp".to_owned(), 4),
            ("target: ACCEPT".into(), 0),
            ("ports: 1025-65535/udp 1025-65535/tcp".into(), 0),
            (rich("10.0.0.0/8"), 2),
            (rich("192.168.0.0/16"), 4),
        ] {
            let run = |line: &[&str]| {
                Some((0, if line.contains(&"--list-all") { settings.clone() } else { "work\n".into() }))
            };
            match inspect(&example(), &run).unwrap() {
                Finding::Missing(lines) => {
                    assert!(lines.len() == commands && lines[0][1] == "--zone=work", "{settings}")
                }
                finding => assert_eq!((finding, commands), (Finding::Open, 0), "{settings}"),
            }
        }
    }
}
