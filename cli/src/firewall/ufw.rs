//! ufw, whose first matching rule decides.

use std::fs;

use ipnet::Ipv4Net;

use super::need::{Finding, Need, Ports, covers, lists_port};
use super::tool::{Line, Run};

/// Anyone may read this, and only root the rules.
const SETTINGS: &str = "/etc/ufw/ufw.conf";

/// One line of `ufw status`.
struct Rule<'a> {
    to: Vec<&'a str>,
    allows: bool,
    from: Vec<&'a str>,
}

pub(super) fn inspect(need: &Need, run: Run<'_>) -> Option<Finding> {
    let (status, report) = run(&["ufw", "status", "verbose"])?;
    if status != 0 {
        let is_off =
            fs::read_to_string(SETTINGS).is_ok_and(|text| text.lines().any(|line| line.trim() == "ENABLED=no"));
        let all = need.openings().map(|(_, network, ports)| allow(network, ports));
        return Some(if is_off { Finding::Off } else { Finding::Unreadable(all.collect()) });
    } else if report.contains("Status: inactive") {
        return Some(Finding::Off);
    }
    let rules: Vec<Rule<'_>> = report.lines().filter_map(Rule::parse).collect();
    let mut missing = Vec::new();
    for (interface, network, ports) in need.openings() {
        let verdict =
            |port| rules.iter().find(|rule| rule.matches(interface, network, ports.protocol, port)).map(|it| it.allows);
        if ports.range.clone().any(|port| verdict(port) == Some(false)) {
            return Some(Finding::Manual(format!(
                "a rule refuses {} port {}; see `sudo ufw status numbered`",
                ports.protocol,
                ports.text('-')
            )));
        } else if !report.contains("allow (incoming)") && ports.range.clone().any(|port| verdict(port).is_none()) {
            missing.push(allow(network, ports));
        }
    }
    Some(Finding::of(need, missing))
}

fn allow(network: Ipv4Net, ports: &Ports) -> Line {
    let line =
        format!("ufw allow proto {} from {network} to any port {} comment lanfirst", ports.protocol, ports.text(':'));
    line.split(' ').map(String::from).collect()
}

impl<'a> Rule<'a> {
    /// `None` for anything but a rule on incoming IPv4.
    fn parse(line: &'a str) -> Option<Self> {
        let words: Vec<&str> = line.split('#').next()?.split_whitespace().collect();
        let at = words.windows(2).position(|pair| matches!(pair, ["ALLOW" | "LIMIT" | "DENY" | "REJECT", "IN"]))?;
        let rule = Self {
            to: words[..at].into(),
            allows: matches!(words[at], "ALLOW" | "LIMIT"),
            from: words[at + 2..].into(),
        };
        (!words.contains(&"(v6)")).then_some(rule)
    }

    fn matches(&self, interface: &str, network: Ipv4Net, protocol: &str, port: u16) -> bool {
        let (to, on) = match &self.to[..] {
            [to @ .., "on", on] => (to, *on),
            to => (to, interface),
        };
        // An application's name may follow in brackets.
        let to = to.iter().take_while(|word| !word.starts_with('('));
        let names_the_port = |word: &&str| {
            let (ports, kind) = word.split_once('/').unwrap_or((word, protocol));
            (kind == protocol && (ports == "Anywhere" || lists_port(ports, port))) || covers(word, network)
        };
        let names_the_source = |word: &&str| {
            let word = word.strip_suffix(protocol).and_then(|rest| rest.strip_suffix('/')).unwrap_or(word);
            word == "Anywhere" || word.starts_with('(') || covers(word, network)
        };
        on == interface && to.clone().all(names_the_port) && self.from.iter().all(names_the_source)
    }
}

#[cfg(test)]
mod tests {
    use super::super::need::example;
    use super::*;

    fn missing(rules: &str) -> Option<Vec<String>> {
        let report = format!(
            "Status: active\nDefault: deny (incoming), allow (outgoing)\n\nTo  Action  From\n--  ------  ----\n{rules}"
        );
        match inspect(&example(), &|_| Some((0, report.clone())))? {
            Finding::Open => Some(Vec::new()),
            Finding::Missing(lines) => Some(lines.into_iter().map(|line| line[3].clone()).collect()),
            _ => None,
        }
    }

    #[test]
    fn a_rule_counts_only_if_it_covers_every_port_and_neighbour() {
        for (rules, expected) in [
            ("22/tcp (OpenSSH)  ALLOW IN  Anywhere", &["udp", "tcp"][..]),
            ("Anywhere  ALLOW IN  10.0.0.0/8", &[]),
            ("Anywhere on eth0  ALLOW IN  Anywhere", &[]),
            ("Anywhere on eth1  ALLOW IN  Anywhere", &["udp", "tcp"]),
            ("17500:17510/udp  ALLOW IN  10.1.2.0/24  # lanfirst", &["tcp"]),
            ("80,17000:18000/tcp (Some App)  ALLOW IN  Anywhere", &["udp"]),
            ("17500  ALLOW IN  Anywhere", &["udp", "tcp"]),
            ("17500:17510/tcp  ALLOW IN  10.1.2.7", &["udp", "tcp"]),
            ("17500:17510/tcp (v6)  ALLOW IN  Anywhere (v6)", &["udp", "tcp"]),
            ("17500:17510/tcp  ALLOW OUT  Anywhere", &["udp", "tcp"]),
        ] {
            assert_eq!(missing(rules).unwrap(), expected, "{rules}");
        }
    }

    #[test]
    fn an_earlier_refusal_is_left_to_a_person() {
        assert_eq!(missing("17500/tcp  DENY IN  Anywhere\nAnywhere  ALLOW IN  Anywhere"), None);
        assert_eq!(missing("Anywhere  ALLOW IN  Anywhere\n17500/tcp  DENY IN  Anywhere"), Some(Vec::new()));
    }
}
