//! `-u` and `--netrc`.

use std::env;

use data_encoding::BASE64;
use lanfirst_core::origin::Resource;
use lanfirst_host::Error;
use lanfirst_host::text::printable_path;
use netrc::Netrc;

use crate::args::CurlArgs;
use crate::text::read_text;

pub struct Logins {
    /// `USER:PASSWORD`, for every URL.
    given: Option<String>,
    netrc: Netrc,
}

impl Logins {
    pub fn new(args: &CurlArgs) -> Result<Self, Error> {
        if args.user.as_ref().is_some_and(|user| !user.contains(':')) {
            return Err(Error::BadArgument("give -u as USER:PASSWORD, or keep the password in --netrc".into()));
        }
        let usual = || env::var_os("NETRC").map(Into::into).or_else(|| Some(env::home_dir()?.join(".netrc")));
        let mut netrc = Netrc::default();
        if let Some(path) = args.netrc_file.clone().or_else(|| usual().filter(|_| args.netrc)) {
            // The parser's own message may quote a password.
            let bad = |_| Error::BadArgument(format!("{} is not a valid netrc file", printable_path(&path)));
            netrc = read_text(&path)?.replace('\r', "").parse().map_err(bad)?;
        }
        Ok(Self { given: args.user.clone(), netrc })
    }

    /// As with curl, a header that is given comes first, then `-u`, then a login in the URL, and then the netrc file.
    pub fn header_for(&self, source: &str, headers: &[(String, String)]) -> Option<(String, String)> {
        if (self.given.is_none() && self.netrc.hosts.is_empty())
            || headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
        {
            return None;
        }
        let stored = || {
            let resource = Resource::parse(source, &[]).ok().filter(|it| it.headers_for(it.url()).next().is_none())?;
            let (host, hosts) = (resource.url().host_str()?, &self.netrc.hosts);
            let own = hosts.iter().find(|(name, _)| name.eq_ignore_ascii_case(host)).map(|(_, login)| login);
            own.or(hosts.get("default")).map(|login| format!("{}:{}", login.login, login.password))
        };
        let login = self.given.clone().or_else(stored)?;
        Some(("Authorization".into(), format!("Basic {}", BASE64.encode(login.as_bytes()))))
    }
}
