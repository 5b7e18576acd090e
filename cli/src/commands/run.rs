//! `lanfirst run`.

use std::env;

use lanfirst_host::{Client, Error};
use lanfirst_proxy::{Proxy, Savings, Settings};

use crate::args::{Options, RunArgs};
use crate::child;
use crate::console::{bytes, console, count};
use crate::session::Session;

/// Whatever keeps lanfirst from helping, the command runs.
pub fn run(args: RunArgs, options: &Options) -> ! {
    console().keep_off_stdout();
    let started =
        start(&args, options).inspect_err(|error| console().warn(format_args!("running without lanfirst: {error}")));
    let status = child::run(&args.command, started.iter().flat_map(|(_, proxy)| proxy.environment()).collect());
    if let Ok((client, proxy)) = started {
        let savings = proxy.finish();
        client.stop();
        if status.is_ok() {
            report(savings);
        }
    }
    child::exit_like(status)
}

fn start(args: &RunArgs, options: &Options) -> Result<(Client, Proxy), Error> {
    let groups = options.only_group().inspect_err(|error| console().warn(format_args!("running in no group: {error}")));
    let (groups, mut config, mut settings) = (groups.unwrap_or_default(), options.config()?, Settings::default());
    config.listen = !groups.is_empty();
    settings.trust_members = args.trust_members;
    settings.share_private = args.share_private;
    settings.bypass = args.bypass.iter().flat_map(|hosts| hosts.split(',')).map(Into::into).collect();
    settings.folder = env::current_dir().unwrap_or_default();
    let client = Session::start(options, config, &groups)?.client;
    Ok((client.clone(), Proxy::for_child(client, settings)?))
}

fn report(Savings { files, lan_bytes, reused_bytes, origin_bytes, .. }: Savings) {
    let [saved, lan, reused, origin] = [lan_bytes + reused_bytes, lan_bytes, reused_bytes, origin_bytes].map(bytes);
    let object = serde_json::json!({
        "event": "saved",
        "files": files,
        "lan_bytes": lan_bytes,
        "reused_bytes": reused_bytes,
        "origin_bytes": origin_bytes,
    });
    if console().is_json {
        let _ = console().json(&object);
    } else {
        let files = count(files as usize, "published file");
        console().note(format_args!(
            "lanfirst: saved {saved} on {files}: {lan} from neighbours, {reused} from the cache, {origin} from origins"
        ));
    }
}
