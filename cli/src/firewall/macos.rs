//! The macOS firewall, whose rules name programs and cannot be kept to private networks.

use lanfirst_host::text::printable_path;

use super::need::{Finding, Need};
use super::tool::Run;

const TOOL: &str = "/usr/libexec/ApplicationFirewall/socketfilterfw";

pub(super) fn inspect(need: &Need, run: Run<'_>) -> Option<Finding> {
    if run(&[TOOL, "--getglobalstate"])?.1.contains("State = 0") {
        return Some(Finding::Off);
    } else if run(&[TOOL, "--getappblocked", &need.program.to_string_lossy()])?.1.contains("permitted") {
        return Some(Finding::Open);
    }
    let program = printable_path(&need.program);
    let steps = "Network > Firewall > Options, and allow your terminal under Privacy & Security > Local Network";
    Some(Finding::Manual(format!("in System Settings, allow {program} under {steps}")))
}

#[cfg(test)]
mod tests {
    use super::super::need::example;
    use super::*;

    #[test]
    fn the_step_is_printed_only_if_the_firewall_is_on_and_does_not_permit_the_program() {
        let found = |state: &'static str, app: &'static str| {
            inspect(&example(), &|line| Some((0, if line[1] == "--getglobalstate" { state } else { app }.into())))
                .unwrap()
        };
        assert_eq!(found("Firewall is disabled. (State = 0)", ""), Finding::Off);
        assert_eq!(found("Firewall is enabled. (State = 1)", "The application is permitted"), Finding::Open);
        assert!(
            matches!(found("(State = 1)", "is not part of the firewall"), Finding::Manual(step) if step.contains("lanfirst.exe"))
        );
    }
}
