//! How each system starts `lanfirst serve` at login. None of it takes an administrator.

use std::path::{Path, PathBuf};

const LABEL: &str = "org.lanfirst.serve";
const RUN_KEY: &str = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run";

/// A program and its arguments.
pub type Line = Vec<String>;

pub struct Service {
    /// Where `text` goes. On Windows that is the registry.
    pub file: Option<PathBuf>,
    pub text: String,
    pub install: Vec<Line>,
    pub remove: Vec<Line>,
    /// It succeeds if the service is installed, where no file shows that.
    pub query: Option<Line>,
}

impl Service {
    /// It need not wait for the network, since it follows interfaces as they come and go.
    pub fn systemd(command: &[String], settings: &Path) -> Self {
        let quote = |word: &String| {
            let escaped = word.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("\"{}\"", escaped.replace('%', "%%").replace('$', "$$"))
        };
        let start = command.iter().map(quote).collect::<Vec<_>>().join(" ");
        let control = |words: &[&str]| line(&[&["systemctl", "--user"], words].concat());
        Self {
            file: Some(settings.join("systemd/user/lanfirst.service")),
            text: format!(
                "[Unit]\nDescription=Serve fetched files to the LAN\n\n[Service]\nExecStart={start}\nRestart=on-failure\nRestartSec=5\n\n\
                 [Install]\nWantedBy=default.target\n"
            ),
            install: vec![
                control(&["daemon-reload"]),
                control(&["enable", "lanfirst"]),
                control(&["restart", "lanfirst"]),
            ],
            remove: vec![control(&["disable", "--now", "lanfirst"])],
            query: None,
        }
    }

    pub fn launchd(command: &[String], home: &Path) -> Self {
        let element = |word: &String| {
            format!("    <string>{}</string>\n", word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
        };
        let (file, words) =
            (home.join(format!("Library/LaunchAgents/{LABEL}.plist")), command.iter().map(element).collect::<String>());
        let control = |verb| vec![line(&["launchctl", verb, "-w", &file.to_string_lossy()])];
        Self {
            text: format!(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n  <key>Label</key><string>{LABEL}</string>\n  \
                 <key>ProgramArguments</key>\n  <array>\n{words}  </array>\n  <key>RunAtLoad</key><true/>\n  \
                 <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>\n</dict>\n</plist>\n"
            ),
            install: control("load"),
            remove: control("unload"),
            file: Some(file),
            query: None,
        }
    }

    /// The console host keeps a window from opening. No word of a path or of our flags can hold a quote.
    pub fn windows(command: &[String]) -> Self {
        let quote = |word: &String| format!("\"{word}{}\"", if word.ends_with('\\') { "\\" } else { "" });
        let text = format!("conhost.exe --headless {}", command.iter().map(quote).collect::<Vec<_>>().join(" "));
        let entry = |verb, more: &[&str]| line(&[&["reg", verb, RUN_KEY, "/v", "lanfirst"], more].concat());
        Self {
            file: None,
            install: vec![entry("add", &["/d", &text, "/f"])],
            remove: vec![entry("delete", &["/f"])],
            query: Some(entry("query", &[])),
            text: text + "\n",
        }
    }
}

fn line(words: &[&str]) -> Line {
    words.iter().map(|word| (*word).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_awkward_path_stays_one_word_on_each_system() {
        let command = line(&[r"a b%$&<\", "serve"]);
        assert!(Service::systemd(&command, Path::new("")).text.contains(r#"ExecStart="a b%%$$&<\\" "serve""#));
        assert!(Service::launchd(&command, Path::new("")).text.contains(r"<string>a b%$&amp;&lt;\</string>"));
        assert!(Service::windows(&command).text.contains(r#" "a b%$&<\\" "serve""#));
    }
}
