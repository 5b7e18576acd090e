//! `lanfirst get`.

mod login;
mod many;
mod one;
mod report;
mod sources;

use std::time::Duration;

use lanfirst_host::{Error, Get};

use self::login::Logins;
use crate::args::{GetArgs, Options};
use crate::console::console;
use crate::failure::Failure;
use crate::session::Session;
use crate::{settings, values};

pub fn run(args: GetArgs, options: &Options) -> Result<(), Failure> {
    if args.curl.silent {
        console().silence(args.curl.show_error);
    }
    let stream = args.output.clone().filter(|path| one::is_stream(path));
    if stream.as_deref().is_some_and(one::is_stdout) {
        console().keep_off_stdout();
    }
    let mut gets = requests(&args, options)?;
    let groups = match () {
        _ if gets.iter().all(Get::is_one_off) => Vec::new(),
        _ if gets.iter().any(Get::is_url) || args.name.is_some() => options.only_group()?,
        _ => options.groups()?,
    };
    // A machine that joins for one run, as a CI job does, is likely to delete its files.
    let is_passing =
        settings::group_in_environment()?.is_some_and(|it| groups.iter().any(|group| group.secret() == it.secret()));
    gets.iter_mut().for_each(|get| get.keep |= is_passing);
    let mut config = options.config()?;
    config.node.patience = args.patience.map(|seconds| Duration::from_secs(seconds.into()));
    config.listen = gets.iter().any(Get::is_one_off) || !groups.is_empty();
    let session = Session::start(options, config, &groups)?;
    if stream.is_none() && (args.input.is_some() || gets.len() > 1) {
        many::fetch(session, gets)
    } else {
        one::fetch(session, gets, stream.as_deref(), !groups.is_empty())
    }
}

/// One for each source.
fn requests(args: &GetArgs, options: &Options) -> Result<Vec<Get>, Error> {
    let (sources, logins) = (sources::list(args)?, Logins::new(&args.curl)?);
    let mut common = Get::new("");
    common.headers = args.header.iter().map(|header| values::header(header)).collect::<Result<_, _>>()?;
    common.output = args.output.clone().or(args.dir.as_ref().map(|folder| folder.join("")));
    common.sha256 = args.sha256;
    common.digests.extend(args.sha512.clone());
    common.route.roots.extend(args.curl.cacert.clone());
    common.route.only_these_roots = args.curl.cacert.is_some();
    common.route.proxy.clone_from(&args.curl.proxy);
    common.origin_limit = args.origin_limit;
    common.share_private = args.share_private;
    common.lan_only = args.lan_only;
    common.force = args.force;
    common.update = args.update;
    common.only.clone_from(&args.only);
    common.keep = args.keep;
    common.stay = args.stay;
    common.swarm = options.swarm();
    if args.name.is_some() {
        common.name.clone_from(&args.name);
        return Ok(vec![common]);
    } else if sources.len() > 1 && (common.sha256.is_some() || !common.digests.is_empty()) {
        return Err(Error::BadArgument("a digest is that of one file; end each URL in #sha256=HEX instead".into()));
    } else if let Some(output) = args.output.as_deref().filter(|path| sources.len() > 1 && !one::is_stream(path))
        && !output.is_dir()
        && !output.to_string_lossy().ends_with(std::path::is_separator)
    {
        return Err(Error::BadArgument("-o names one result; give --dir for several".into()));
    }
    let request = |source: String| {
        let mut get = common.clone();
        get.headers.extend(logins.header_for(&source, &get.headers));
        get.source = source;
        get
    };
    Ok(sources.into_iter().map(request).collect())
}
