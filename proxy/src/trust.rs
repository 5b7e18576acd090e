//! Whom each program trusted before the run, which is whom its origins must be certified by, and the bundles that add
//! our authority to that.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, iter};

use data_encoding::BASE64_MIME;
use lanfirst_host::Route;
use tempfile::TempDir;

use crate::ecosystems;
use crate::message::Request;
use crate::programs::{GENERAL, NODE_EXTRA, Program};

const MAX_FILE: u64 = 16 << 20;
/// Where systems keep their roots, whatever the environment says.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub struct Trust {
    pub environment: Vec<(&'static str, OsString)>,
    routes: Vec<(&'static Program, Route)>,
    /// For a program that is not known.
    general: Route,
    /// It trusts whom any of the programs does.
    pub widest: Route,
    /// It goes with the run, and holds nothing secret.
    pub folder: TempDir,
}

impl Trust {
    /// `authority` is ours, as PEM. Every route starts from `base`.
    pub fn new(authority: &str, project: &Path, base: &Route) -> io::Result<Self> {
        let folder = bundle_folder()?;
        let mut written = BTreeMap::<Vec<u8>, PathBuf>::new();
        let mut bundle = |roots: &[u8]| {
            let path = folder.path().join(format!("{}.pem", written.len()));
            if !written.contains_key(roots) {
                fs::write(&path, [roots, b"\n", authority.as_bytes()].concat())?;
            }
            Ok::<_, io::Error>(written.entry(roots.into()).or_insert(path).clone())
        };
        let (system, extra) = (system_roots(), variable(NODE_EXTRA).and_then(|path| read(&path)).unwrap_or_default());
        let general = variable(GENERAL.variables[0]).and_then(|path| read(&path)).unwrap_or(system.clone());
        let mut environment =
            vec![(GENERAL.variables[0], bundle(&general)?.into()), (NODE_EXTRA, bundle(&extra)?.into())];
        let (mut routes, mut widest) = (Vec::new(), base.clone());
        for program in ecosystems::programs() {
            let roots = match chosen(program, project) {
                Some(path) => read(&path),
                None if program.agents.contains(&"node") => Some([&system[..], &extra].concat()),
                None => Some(system.clone()),
            };
            // The choice is a word such as `false`, or a mistake that the program will report itself.
            let Some(roots) = roots else { continue };
            let (path, mut route) = (bundle(&roots)?, base.clone());
            if roots != general {
                route.only_these_roots = true;
                route.roots = vec![path.clone()];
                widest.roots.extend((!widest.roots.contains(&path)).then(|| path.clone()));
            }
            environment.extend(program.variables.iter().map(|name| (*name, path.clone().into())));
            routes.push((program, route));
        }
        Ok(Self { environment, routes, general: base.clone(), widest, folder })
    }

    pub fn route_for(&self, request: &Request) -> &Route {
        self.routes
            .iter()
            .find(|(program, _)| request.is_from(program.agents))
            .map_or(&self.general, |(_, route)| route)
    }
}

/// The bundle that the user has chosen for a program.
fn chosen(program: &Program, project: &Path) -> Option<PathBuf> {
    let (key, files) = program.setting;
    let places = |file: &'static str| -> Vec<PathBuf> {
        let root = || project.ancestors().find(|folder| folder.join("package.json").exists()).unwrap_or(project);
        match file.split_once('/') {
            Some(("~", rest)) => env::home_dir().map(|home| home.join(rest)).into_iter().collect(),
            Some(("..", rest)) => project.ancestors().map(|folder| folder.join(rest)).collect(),
            _ => vec![root().join(file)],
        }
    };
    let in_settings = || files.iter().copied().flat_map(places).find_map(|file| setting(&file, key));
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name));
    // `true` asks for the default.
    let is_choice = |path: &PathBuf| !path.as_os_str().eq_ignore_ascii_case("true");
    first(program.variables).or_else(in_settings).filter(is_choice).or_else(|| first(program.fallbacks))
}

/// INI, TOML and YAML all give a path as a key, a sign and a value on one line.
fn setting(file: &Path, key: &str) -> Option<PathBuf> {
    let text = String::from_utf8_lossy(&read(file)?).into_owned();
    let value = text.lines().find_map(|line| line.trim().strip_prefix(key)?.trim_start().strip_prefix(['=', ':']))?;
    let value = value.trim().trim_matches(['"', '\'']);
    Some(value.strip_prefix("~/").zip(env::home_dir()).map_or(value.into(), |(rest, home)| home.join(rest)))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}

/// A file, or all the files in a folder.
fn read(path: &Path) -> Option<Vec<u8>> {
    let (mut bytes, inside) =
        (Vec::new(), fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
    for file in iter::once(path.into()).chain(inside).filter(|file: &PathBuf| file.is_file()) {
        let room = MAX_FILE.saturating_sub(bytes.len() as u64);
        File::open(file).ok()?.take(room).read_to_end(&mut bytes).ok()?;
        bytes.push(b'\n');
    }
    (!bytes.is_empty()).then_some(bytes)
}

fn system_roots() -> Vec<u8> {
    SYSTEM_BUNDLES.iter().filter(|_| cfg!(target_os = "linux")).find_map(|path| read(Path::new(path))).unwrap_or_else(
        || {
            let roots =
                rustls_native_certs::load_native_certs().certs.into_iter().map(|root| BASE64_MIME.encode(&root));
            roots
                .flat_map(|root| format!("-----BEGIN CERTIFICATE-----\n{root}-----END CERTIFICATE-----\n").into_bytes())
                .collect()
        },
    )
}

/// Its files are public, and the child may change its user.
fn bundle_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755));
    builder.prefix("lanfirst-run-").tempdir()
}
