//! Makes a sandbox's programs trust the authority with which netfs ends TLS, beside those that the user trusts.
//!
//! A login may be granted while a command runs, so every command that has the proxy is prepared for one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use authority::Authority;
use base64::prelude::{BASE64_STANDARD, Engine};
use job::login::Trust;
use memo::Stamp;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use settings::Settings;

/// Where distributions keep the roots that the machine trusts. The first that exists counts.
const SYSTEM: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/var/lib/ca-certificates/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// Each of these names all the roots that its programs trust, and is always set.
const ALWAYS: [&str; 4] = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO"];
/// These do too, and are replaced only if they are set, since their programs have another way.
const IF_SET: [&str; 4] = ["GIT_SSL_CAINFO", "PIP_CERT", "NPM_CONFIG_CAFILE", "npm_config_cafile"];
const NODE: &str = "NODE_EXTRA_CA_CERTS";
/// The keys with which git, npm, pip and cargo name roots in their settings, and the variable that overrides each.
const KEYS: [(&str, &str); 5] = [
    ("sslcainfo", "GIT_SSL_CAINFO"),
    ("sslcapath", "GIT_SSL_CAINFO"),
    ("cafile", "npm_config_cafile"),
    ("cert", "PIP_CERT"),
    ("cainfo", "CARGO_HTTP_CAINFO"),
];
const MAX_FILE: u64 = 4 << 20;
const MAX_KEPT: usize = 16;
/// The settings of pip and npm for the whole machine.
const GLOBAL: [&str; 4] = ["/etc/pip.conf", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"];

type Der = Vec<u8>;

/// A file of roots, as it was then, and whether commands can write it.
type Source = (PathBuf, Option<Stamp>, bool);

pub struct Trusts {
    /// It holds a directory of public certificates for each set of roots. Every sandbox may read it.
    pub dir: PathBuf,
    /// It is made for the first command. Its lock is held while files are written.
    authority: Mutex<Option<Authority>>,
    bundles: Mutex<Vec<Arc<Bundle>>>,
}

/// One set of roots. Its files are written only when a command needs them.
pub struct Bundle {
    sources: Vec<Source>,
    /// Those of the sources that hold a certificate.
    used: BTreeSet<PathBuf>,
    dir: PathBuf,
    all: BTreeSet<Der>,
    /// Those that are not only the distribution's.
    own: BTreeSet<Der>,
    /// Those that only commands can vouch for. An agent must not choose whom netfs believes.
    doubtful: BTreeSet<Der>,
    trust: OnceLock<Arc<Trust>>,
}

impl Trusts {
    /// Makes this process's directory, and removes those of processes that have ended.
    pub fn new(settings: &Settings) -> std::io::Result<Self> {
        let all = settings.state_dir().canonicalize()?.join("roots");
        let own = std::process::id().to_string();
        for entry in fs::read_dir(&all).into_iter().flatten().flatten() {
            if entry.file_name() == *own || !Path::new("/proc").join(entry.file_name()).exists() {
                // What is left is small, and is tried again at the next start.
                fs::remove_dir_all(entry.path()).ok();
            }
        }
        let dir = all.join(own);
        settings::make_private_dir(&dir)?;
        Ok(Self { dir, authority: Mutex::default(), bundles: Mutex::default() })
    }

    /// Points the variables in `env` at the files of the bundle that it returns, which [`Self::install`] writes.
    /// Java is given only a whole store in place of its own, so that is done only if it `has_login`. This blocks.
    pub fn prepare(
        &self,
        settings: &Settings,
        env: &mut BTreeMap<String, String>,
        has_login: bool,
        is_writable: impl Fn(&Path) -> bool,
    ) -> Arc<Bundle> {
        let mut configured = configured(settings);
        configured.extend(env.get("GIT_SSL_CAPATH").map(|dir| ("GIT_SSL_CAINFO", dir.into())));
        let variables = ALWAYS.iter().chain(&IF_SET).chain(&[NODE]);
        let named =
            variables.flat_map(|name| [env.get(*name).map(String::as_str), settings.get(name)]).flatten();
        let dirs = env.get("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
        let paths =
            named.map(PathBuf::from).chain(dirs).chain(configured.iter().map(|(_, path)| path.clone()));
        let system = SYSTEM.iter().map(PathBuf::from).find(|path| path.exists());
        let paths = BTreeSet::from_iter(paths.chain(system).filter(|path| path.is_absolute()));
        let source = |path: PathBuf| {
            let is_writable = is_writable(&path) || path.canonicalize().is_ok_and(|real| is_writable(&real));
            (path.clone(), Stamp::of_target(&path), is_writable)
        };
        let bundle = self.bundle(paths.into_iter().map(source).collect());
        let Bundle { used, dir, all, doubtful, .. } = &*bundle;
        let file = |name: &str| dir.join(name).to_string_lossy().into_owned();
        let mut ours = vec![(NODE, file("own.pem")), ("GIT_SSL_CAPATH", file("git"))];
        // With no roots at all, a program is better off with those that it was built with.
        if all.len() > doubtful.len() {
            let set = IF_SET.into_iter().filter(|name| env.contains_key(*name));
            let replaced = set.chain(ALWAYS).chain(configured.iter().map(|(name, _)| *name));
            ours.extend(replaced.map(|name| (name, file("all.pem"))));
        }
        // A value that leads to no certificate stays, so that its program can report it.
        ours.retain(|(name, _)| {
            env.get(*name).is_none_or(|path| path.is_empty() || used.contains(Path::new(path)))
        });
        env.extend(ours.into_iter().map(|(name, path)| (name.into(), path)));
        if has_login {
            let options = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
            *options = format!("\"-Djavax.net.ssl.trustStore={}\" {options}", file("all.jks")).trim().into();
        }
        bundle
    }

    /// Returns the roots that `sources` hold.
    fn bundle(&self, sources: Vec<Source>) -> Arc<Bundle> {
        let mut bundles = self.bundles.lock();
        if let Some(known) = bundles.iter().find(|bundle| bundle.sources == sources) {
            return known.clone();
        }
        let (mut all, mut own, mut doubtful) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut used = BTreeSet::new();
        for (path, _, is_writable) in &sources {
            let found = certificates(path);
            used.extend((!found.is_empty()).then(|| path.clone()));
            if !SYSTEM.iter().any(|system| path == Path::new(system)) {
                own.extend(found.iter().cloned());
            }
            for certificate in found {
                if !is_writable {
                    doubtful.remove(&certificate);
                } else if !all.contains(&certificate) {
                    doubtful.insert(certificate.clone());
                }
                all.insert(certificate);
            }
        }
        let dir =
            self.dir.join(format!("{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((&all, &own))));
        bundles.truncate(MAX_KEPT);
        let bundle = Arc::new(Bundle { sources, used, dir, all, own, doubtful, trust: OnceLock::new() });
        bundles.insert(0, bundle.clone());
        bundle
    }

    /// Writes the files of `bundle` with the authority in them, if need be, and returns what netfs is to trust. This blocks.
    pub fn install(&self, bundle: &Bundle) -> Result<Arc<Trust>> {
        let mut authority = self.authority.lock();
        let authority = match &mut *authority {
            Some(authority) => authority,
            none => none.insert(Authority::generate()?),
        };
        if !bundle.dir.exists() {
            let ours = BTreeSet::from([authority.certificate()?.to_vec()]);
            let all = &bundle.all | &ours;
            let new = self.dir.join("new");
            fs::create_dir_all(new.join("git"))?;
            fs::write(new.join("all.pem"), pem(&all))?;
            fs::write(new.join("all.jks"), java_store(&all))?;
            fs::write(new.join("own.pem"), pem(&(&bundle.own | &ours)))?;
            fs::write(new.join("git").join(authority::HASHED_NAME), pem(&ours))?;
            fs::rename(new, &bundle.dir)?;
        }
        let roots = || bundle.all.difference(&bundle.doubtful).cloned().collect();
        Ok(bundle
            .trust
            .get_or_init(|| Arc::new(Trust { key: authority.key().into(), roots: roots() }))
            .clone())
    }
}

/// Returns nothing for what is missing or is no plain file, as the programs that it is meant for would find nothing.
fn read(path: &Path) -> Vec<u8> {
    let is_fit = path.metadata().is_ok_and(|about| about.is_file() && about.len() <= MAX_FILE);
    is_fit.then(|| fs::read(path).ok()).flatten().unwrap_or_default()
}

/// Returns the certificates in a file, or in the files of a directory, and nothing else that they hold.
fn certificates(path: &Path) -> Vec<Der> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let of_file = |file: PathBuf| {
        Vec::from_iter(CertificateDer::pem_slice_iter(&read(&file)).flatten().map(|der| der.to_vec()))
    };
    entries.chain([path.into()]).flat_map(of_file).collect()
}

/// Returns the roots that the user's settings name, each with the variable that overrides that setting.
fn configured(settings: &Settings) -> Vec<(&'static str, PathBuf)> {
    let in_home = [".npmrc", ".pip/pip.conf", ".config/pip/pip.conf", ".cargo/config.toml"]
        .map(|name| settings.home().join(name));
    let named =
        ["NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE"].into_iter().filter_map(|name| settings.path(name));
    let mut found = Vec::new();
    for file in
        repo::user_configs(settings).into_iter().chain(in_home).chain(named).chain(GLOBAL.map(PathBuf::from))
    {
        for (key, value) in text::typed(&read(&file)).lines().filter_map(|line| line.split_once('=')) {
            let known = KEYS.iter().find(|(own, _)| own.eq_ignore_ascii_case(key.trim()));
            found.extend(known.map(|(_, variable)| (*variable, settings.expand(text::unquote(value)))));
        }
    }
    found
}

fn pem(certificates: &BTreeSet<Der>) -> String {
    let block = |der: &Der| {
        let lines = String::from_iter(der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    certificates.iter().map(block).collect()
}

/// Returns a trust store in the format JKS, with Java's usual password.
fn java_store(certificates: &BTreeSet<Der>) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_ENTRY: u32 = 2;
    let string = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (number, der) in certificates.iter().enumerate() {
        let (alias, date, length) = (string(&number.to_string()), [0; 8], (der.len() as u32).to_be_bytes());
        store.extend(
            [&TRUSTED_ENTRY.to_be_bytes()[..], &alias, &date, &string("X.509"), &length, der].concat(),
        );
    }
    let password = Vec::from_iter("changeit".encode_utf16().flat_map(u16::to_be_bytes));
    let checked = [&password[..], b"Mighty Aphrodite", &store].concat();
    store.extend(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &checked).as_ref());
    store
}
