//! Windows Firewall. Its COM interface answers anyone, and in numbers, where `netsh` answers in the display language.

use data_encoding::BASE64;
use serde::Deserialize;

use super::need::{Finding, Need, Ports, lists_port};
use super::tool::{Line, Run};

const POWERSHELL: [&str; 4] = ["powershell.exe", "-NoProfile", "-NonInteractive", "-Command"];
const QUERY: &str = "[Console]::OutputEncoding = [Text.Encoding]::UTF8; $f = New-Object -ComObject HNetCfg.FwPolicy2; \
    $in = @(1, 2, 4 | where { $f.CurrentProfileTypes -band $_ }); \
    @{ Closed = @($in | where { $f.FirewallEnabled($_) -and $f.DefaultInboundAction($_) -eq 0 }); \
    Shielded = @($in | where { $f.FirewallEnabled($_) -and $f.BlockAllInboundTraffic($_) }); \
    Rules = @($f.Rules | where { $_.Enabled -and $_.Direction -eq 1 -and -not $_.serviceName -and -not $_.LocalAppPackageId \
    -and -not $_.LocalUserOwner } | select ApplicationName, Protocol, LocalPorts, RemoteAddresses, Profiles, Action) } \
    | ConvertTo-Json -Depth 3 -Compress";
const PUBLIC: i64 = 4;
const ANY_PROTOCOL: i64 = 256;
const ALLOW: i64 = 1;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Policy {
    /// The profiles in use that refuse what no rule allows.
    closed: Vec<i64>,
    /// Those that refuse everything.
    shielded: Vec<i64>,
    rules: Vec<Rule>,
}

/// An incoming rule that is enabled.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Rule {
    application_name: Option<String>,
    protocol: i64,
    local_ports: Option<String>,
    remote_addresses: Option<String>,
    profiles: i64,
    action: i64,
}

pub(super) fn inspect(need: &Need, run: Run<'_>) -> Option<Finding> {
    let answer = run(&[&POWERSHELL[..], &[QUERY]].concat()).unwrap_or_default().1;
    let Ok(policy) = serde_json::from_str::<Policy>(answer.trim_start_matches('\u{feff}')) else {
        let step = "PowerShell could not read its rules; allow lanfirst on private networks in Windows Security";
        return Some(Finding::Manual(step.into()));
    };
    let program = need.program.to_string_lossy();
    let has = |action, profile, ports: &Ports, port| {
        policy.rules.iter().any(|rule| (rule.action == ALLOW) == action && rule.matches(&program, profile, ports, port))
    };
    let is_blocked = |profile, ports: &Ports| ports.range.clone().any(|port| has(false, profile, ports, port));
    let is_allowed = |profile, ports: &Ports| ports.range.clone().all(|port| has(true, profile, ports, port));
    let is_open = |profile| need.ports.iter().all(|ports| is_allowed(profile, ports) && !is_blocked(profile, ports));
    // A virtual adapter is often public beside the real one.
    let private: Vec<i64> = policy.closed.iter().copied().filter(|&profile| profile != PUBLIC).collect();

    Some(if policy.shielded.iter().any(|&profile| profile != PUBLIC) {
        Finding::Manual(
            "it blocks all incoming connections, whatever the rules; turn that off in Windows Security".into(),
        )
    } else if policy.closed.is_empty() {
        Finding::Off
    } else if private.is_empty() && !is_open(PUBLIC) {
        Finding::Manual(
            "this network is public; if you trust it, mark it as private in Settings, and run this again".into(),
        )
    } else if private.iter().all(|&profile| is_open(profile)) {
        Finding::Open
    } else {
        let missing = need.ports.iter().filter(|ports| private.iter().any(|&profile| !is_allowed(profile, ports)));
        let mut script: Vec<String> = missing.map(|ports| allow(&program, ports)).collect();
        if private.iter().any(|&profile| need.ports.iter().any(|ports| is_blocked(profile, ports))) {
            script.push(unblock(&program));
        }
        Finding::Missing(vec![elevated(&script.join("; "))])
    })
}

impl Rule {
    fn matches(&self, program: &str, profile: i64, ports: &Ports, port: u16) -> bool {
        let is_any = |field: &Option<String>| matches!(field.as_deref(), None | Some("" | "*"));
        let protocol = if ports.protocol == "tcp" { 6 } else { 17 };
        (is_any(&self.application_name)
            || self.application_name.as_ref().is_some_and(|it| it.to_lowercase() == program.to_lowercase()))
            && self.profiles & profile != 0
            && [protocol, ANY_PROTOCOL].contains(&self.protocol)
            && (is_any(&self.local_ports) || self.local_ports.as_ref().is_some_and(|list| lists_port(list, port)))
            && (is_any(&self.remote_addresses)
                || self.remote_addresses.as_ref().is_some_and(|it| it.contains("LocalSubnet")))
    }
}

fn allow(program: &str, ports: &Ports) -> String {
    format!(
        "New-NetFirewallRule -DisplayName lanfirst -Direction Inbound -Action Allow -Profile Domain,Private -Program {} \
         -Protocol {} -LocalPort {} -RemoteAddress LocalSubnet",
        quoted(program),
        ports.protocol,
        ports.text('-')
    )
}

/// Windows adds rules that block a program when its question is dismissed, and they outweigh any that allow it.
fn unblock(program: &str) -> String {
    let rules =
        format!("Get-NetFirewallApplicationFilter | where Program -eq {} | Get-NetFirewallRule", quoted(program));
    rules + " | where { $_.Action -eq 'Block' -and $_.Direction -eq 'Inbound' } | Set-NetFirewallRule -Profile Public"
}

/// Runs `script` behind Windows' own question. It is encoded, since it passes two more command lines.
fn elevated(script: &str) -> Line {
    let encoded = BASE64.encode(&script.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let start = format!(
        "Start-Process powershell.exe -Verb RunAs -Wait -WindowStyle Hidden -ArgumentList '-NoProfile -EncodedCommand {encoded}'"
    );
    POWERSHELL.into_iter().map(String::from).chain([start]).collect()
}

/// PowerShell takes typographic apostrophes for quotes too.
fn quoted(text: &str) -> String {
    let doubled = text.chars().flat_map(|it| std::iter::repeat_n(it, if "'‘’‚‛".contains(it) { 2 } else { 1 }));
    format!("'{}'", doubled.collect::<String>())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::need::example;
    use super::*;

    fn rule(protocol: i64, profiles: i64, action: i64) -> Value {
        json!({"ApplicationName": r"c:\users\o’neil's\lanfirst.exe", "Protocol": protocol, "LocalPorts": "*",
               "RemoteAddresses": "*", "Profiles": profiles, "Action": action})
    }

    fn found(closed: &[i64], rules: &[Value]) -> Finding {
        let answer = format!("\u{feff}{}\r\n", json!({"Closed": closed, "Shielded": [], "Rules": rules}));
        inspect(&example(), &|_| Some((0, answer.clone()))).unwrap()
    }

    fn script(finding: Finding) -> String {
        let Finding::Missing(lines) = finding else { panic!("{finding:?}") };
        let encoded = lines[0][4].rsplit(' ').next().unwrap().trim_end_matches('\'');
        let bytes = BASE64.decode(encoded.as_bytes()).unwrap();
        String::from_utf16(&bytes.chunks(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]])).collect::<Vec<_>>())
            .unwrap()
    }

    #[test]
    fn nothing_is_needed_if_the_firewall_is_off_or_the_program_is_allowed() {
        assert_eq!(found(&[], &[]), Finding::Off);
        assert_eq!(found(&[2, 4], &[rule(6, 2, 1), rule(17, 3, 1), rule(6, 4, 0)]), Finding::Open);
        assert_eq!(found(&[1], &[rule(256, i32::MAX.into(), 1)]), Finding::Open);
    }

    #[test]
    fn only_what_is_missing_is_added_and_only_for_private_networks() {
        let expected = r"New-NetFirewallRule -DisplayName lanfirst -Direction Inbound -Action Allow -Profile Domain,Private -Program 'C:\Users\O’’Neil''s\lanfirst.exe' -Protocol udp -LocalPort 17500-17510 -RemoteAddress LocalSubnet";
        assert_eq!(script(found(&[2], &[rule(6, 2, 1), rule(17, 4, 1)])), expected);
        assert!(matches!(found(&[4], &[]), Finding::Manual(step) if step.contains("public")));
    }

    #[test]
    fn a_rule_that_blocks_the_program_is_kept_to_public_networks() {
        let script = script(found(&[2], &[rule(256, 2, 1), rule(6, 6, 0)]));
        assert!(script.ends_with("Set-NetFirewallRule -Profile Public") && !script.contains("New-"), "{script}");
    }

    #[test]
    fn an_answer_that_cannot_be_read_is_never_taken_for_an_open_firewall() {
        for answer in [None, Some((1, "Zugriff verweigert".to_owned()))] {
            assert!(matches!(inspect(&example(), &|_| answer.clone()), Some(Finding::Manual(_))));
        }
    }
}
