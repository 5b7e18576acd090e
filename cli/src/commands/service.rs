//! `lanfirst service`.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use clap::ValueEnum;
use lanfirst_host::text::{printable, printable_path};
use lanfirst_host::{Error, State};
use serde_json::json;

use crate::args::{Options, ServiceCommand, Tls};
use crate::console::console;
use crate::service::{Line, Service};

pub fn run(command: ServiceCommand, options: &Options) -> Result<(), Error> {
    let (state, console) = (options.state()?, console());
    let service = for_this_system(&serve_command(&state, options)?)?;
    let is_installed = || {
        service.file.as_ref().is_some_and(|file| file.exists())
            || service.query.as_ref().is_some_and(|it| call(it).is_ok())
    };
    let unwritable =
        |file: &PathBuf, error| Error::FileSystem(format!("cannot change {}: {error}", printable_path(file)));
    match command {
        ServiceCommand::Install { print: true } => return console.raw(service.text.as_bytes()),
        ServiceCommand::Install { print: false } => {
            if let Some(file) = &service.file {
                let written =
                    file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, &service.text));
                written.map_err(|error| unwritable(file, error))?;
            }
            service.install.iter().try_for_each(call)?;
            console.note(match env::consts::OS {
                "windows" => "Installed. It starts at your next login; until then, run `lanfirst serve`.",
                "macos" => "Installed and started.",
                _ => "Installed and started. Where nobody logs in, run `loginctl enable-linger` too.",
            });
        }
        ServiceCommand::Remove if !is_installed() => console.note("It is not installed."),
        ServiceCommand::Remove => {
            service.remove.iter().filter_map(|line| call(line).err()).for_each(|error| console.warn(error));
            service.file.iter().try_for_each(|file| fs::remove_file(file).map_err(|error| unwritable(file, error)))?;
            console.note("Removed. No group and no file is touched.");
        }
        ServiceCommand::Status => {
            let (installed, running) = (is_installed(), state.is_served());
            let not = |is: bool| if is { "" } else { "not " };
            let object = json!({"event": "service", "installed": installed, "running": running});
            return console.result(format_args!("{}installed, and {}running", not(installed), not(running)), &object);
        }
    }
    Ok(())
}

/// `serve`, with this command's own state folder and network.
fn serve_command(state: &State, options: &Options) -> Result<Line, Error> {
    let program = env::current_exe().map_err(|error| Error::Other(format!("cannot find this program: {error}")))?;
    let text = |path: PathBuf| {
        path.into_os_string()
            .into_string()
            .map_err(|_| Error::BadArgument("a service needs paths that are Unicode".into()))
    };
    let mut words = vec![text(program)?, "serve".into()];
    let mut add =
        |flag: &str, values: Vec<String>| words.extend(values.into_iter().flat_map(|value| [flag.into(), value]));
    add("--state-dir", options.state_dir.iter().map(|_| text(state.path().into())).collect::<Result<_, _>>()?);
    add("--group", options.group.iter().cloned().collect());
    add("--interface", options.interface.clone());
    add("--port", options.port.iter().map(u16::to_string).collect());
    add("--peer", options.peer.clone());
    add(
        "--tls",
        options
            .tls
            .to_possible_value()
            .filter(|_| options.tls != Tls::Auto)
            .iter()
            .map(|it| it.get_name().into())
            .collect(),
    );
    Ok(words)
}

fn for_this_system(command: &[String]) -> Result<Service, Error> {
    let home = || env::home_dir().ok_or_else(|| Error::BadArgument("this user has no home folder; set HOME".into()));
    let settings = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Ok(match env::consts::OS {
        "windows" => Service::windows(command),
        "macos" => Service::launchd(command, &home()?),
        _ => Service::systemd(command, &settings.map_or_else(|| home().map(|home| home.join(".config")), Ok)?),
    })
}

fn call(line: &Line) -> Result<(), Error> {
    let reason = match Command::new(&line[0]).args(&line[1..]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(output.stderr.trim_ascii()).into_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::Other(printable(format!(
        "`{}` failed: {reason}; have `lanfirst serve` started in some other way",
        line.join(" ")
    ))))
}
