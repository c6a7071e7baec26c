//! A grant as it should be kept, or why it cannot be had.

use job::{Grant, Vet};
use ninep::{Error, Result};
use sandbox::Route;

use crate::hide::{self, Hidden};
use crate::machine::Machine;
use crate::proxy;
use crate::site::Setting;

pub fn vet(machine: &Machine, Vet { mut site, grant }: Vet) -> Result<Grant> {
    let place = site.place.clone();
    let path = |given: &str| {
        let named = place.cwd.join(machine.settings.expand(&given.replacen("$HOME/", "~/", 1)));
        let Route { target, links } = Route::of(&named);
        let shown = target.to_string_lossy().into_owned();
        let Some(bounds) = Setting::new(machine, &site)?.bounds else { return Ok(shown) };
        let protected = bounds.policy.protected();
        if let Some(dir) = protected.around(&target) {
            return Err(Error::denied(format!("{} is protected, and nobody can grant it", dir.display())));
        }
        if matches!(grant, Grant::Write(_)) && protected.is_frozen(&target) {
            return Err(Error::denied(format!(
                "ollie's own files lead to {shown}, so nobody can grant writing it"
            )));
        }
        if let Some(link) = links.iter().find(|link| bounds.policy.writes(link)) {
            return Err(Error::denied(format!(
                "a command could have made the link {}; name {shown} itself",
                link.display()
            )));
        }
        if target.exists() { Ok(shown) } else { Err(Error::not_found(shown)) }
    };
    let vetted = match &grant {
        Grant::Host(host) if host.name() == "localhost" => Grant::Port(
            host.port().ok_or_else(|| Error::invalid("for a service of your own, grant: port N"))?,
        ),
        Grant::Host(host) => host
            .address()
            .map_or(Ok(()), job::Host::check_address)
            .map(|()| grant.clone())
            .map_err(Error::denied)?,
        Grant::Port(proxy::PORT) => {
            return Err(Error::invalid(format!("commands find ollie's proxy at port {}", proxy::PORT)));
        }
        Grant::Port(_) => grant.clone(),
        Grant::Read(given) => Grant::Read(path(given)?),
        Grant::Write(given) => Grant::Write(path(given)?),
        Grant::Hide(pattern) => Grant::Hide(hide::anchored(pattern, &place, &machine.settings)),
    };
    // A link may have led to a name that no line can hold.
    let vetted: Grant = vetted.to_string().parse().map_err(Error::invalid)?;
    if let Grant::Hide(pattern) = &vetted {
        site.rules.grants.push(vetted.clone());
        Setting::new(machine, &site)?;
        check_hidden(machine, pattern, &site)?;
        // The session may leave its workspace.
        if let Some([copy, original]) = &site.workspace {
            return Ok(Grant::Hide(hide::moved(pattern, copy, original)));
        }
    }
    Ok(vetted)
}

fn check_hidden(machine: &Machine, pattern: &str, site: &job::Site) -> Result<()> {
    let place = &site.place;
    let root = place.root();
    let is_inside = [root.into(), site.in_original(root)]
        .iter()
        .flat_map(|dir| [dir.to_string_lossy().into_owned(), globset::escape(&dir.to_string_lossy())])
        .any(|it| pattern.starts_with(&format!("{it}/")));
    if !hide::is_name(pattern) && !is_inside
        || pattern.split('/').any(|part| ["..", ".", ".git"].contains(&part))
    {
        return Err(Error::invalid(format!(
            "hide is for files inside {}, and outside its .git",
            root.display()
        )));
    }
    let Some(hidden) = Hidden::new(&[Grant::Hide(pattern.into())], site, &machine.settings)? else {
        return Ok(());
    };
    match hidden.tracked(site)? {
        Some(path) => Err(Error::invalid(format!(
            "git tracks {}, and could not work without it; git rm --cached ends that",
            path.display()
        ))),
        None => Ok(()),
    }
}
