//! Cutting a failing scenario down to the hosts, steps and faults that its failure needs.

use super::{Faults, Kind, Role, Scenario, Step};

/// A scenario has a few dozen parts, so this leaves room for many rounds.
const MAX_RUNS: usize = 2000;

pub(super) const PLAIN: Role = Role {
    holds: false,
    lies: false,
    uplink: 125_000_000,
    upload_slots: 16,
    asks_before_probe: false,
    has_small_window: false,
};

impl Scenario {
    /// The simplest scenario to be found that fails as this one does. One that passes is given back as it is.
    pub fn shrink(&self) -> Self {
        let Err(reason) = self.run() else { return self.clone() };
        self.shrink_while(|simpler| simpler.run().is_err_and(|other| gist(&other) == gist(&reason)))
    }

    /// Simplifies it for as long as it `still_fails`. No single further change does that, unless the runs are spent.
    pub fn shrink_while(&self, mut still_fails: impl FnMut(&Self) -> bool) -> Self {
        let (mut best, mut place, mut has_changed) = (self.clone(), 0, false);
        for _ in 0..MAX_RUNS {
            // To take away the only source would make a failure of its own.
            let is_fair = |it: &Self| *it != best && (it.has_source() || !self.has_source());
            match best.simplifications().into_iter().filter(is_fair).nth(place) {
                Some(simpler) if still_fails(&simpler) => (best, has_changed) = (simpler, true),
                Some(_) => place += 1,
                None if std::mem::take(&mut has_changed) => place = 0,
                None => break,
            }
        }
        best
    }

    /// Each differs in one thing, and the larger cuts come first.
    fn simplifications(&self) -> Vec<Self> {
        let mut all = Vec::new();
        let mut with = |change: &dyn Fn(&mut Self)| {
            let mut simpler = self.clone();
            change(&mut simpler);
            all.push(simpler);
        };
        (0..self.hosts.len()).rev().for_each(|host| with(&|it| it.remove_host(host)));
        (0..self.steps.len()).rev().for_each(|step| with(&|it| it.remove_step(step)));
        with(&|it| it.faults = Faults::default());
        with(&|it| it.faults.loss = 0);
        with(&|it| it.faults.duplication = 0);
        with(&|it| it.faults.jitter_ms = 0);
        with(&|it| it.faults.disk_ms = 0);
        with(&|it| it.faults.late_polls = 0);
        with(&|it| it.faults.splits = 0);
        with(&|it| it.origin_has_ranges = true);
        with(&|it| it.length = it.length.min(1));
        with(&|it| it.length -= it.length / 2);
        for host in 0..self.hosts.len() {
            with(&|it| it.hosts[host].lies = PLAIN.lies);
            with(&|it| it.hosts[host].uplink = PLAIN.uplink);
            with(&|it| it.hosts[host].upload_slots = PLAIN.upload_slots);
            with(&|it| it.hosts[host].asks_before_probe = PLAIN.asks_before_probe);
            with(&|it| it.hosts[host].has_small_window = PLAIN.has_small_window);
        }
        (0..self.steps.len()).for_each(|step| with(&|it| it.steps[step].0 = 0));
        all
    }

    fn has_source(&self) -> bool {
        self.kind != Kind::Link || self.hosts.iter().any(|role| role.holds && !role.lies)
    }

    /// The later steps keep their times.
    fn remove_step(&mut self, step: usize) {
        let (pause, _) = self.steps.remove(step);
        if let Some((next, _)) = self.steps.get_mut(step) {
            *next = next.saturating_add(pause);
        }
    }

    fn remove_host(&mut self, host: usize) {
        self.hosts.remove(host);
        for step in (0..self.steps.len()).rev() {
            match self.steps[step].1.host_mut() {
                Some(other) if *other == host => self.remove_step(step),
                Some(other) if *other > host => *other -= 1,
                _ => {}
            }
        }
    }
}

impl Step {
    fn host_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::Start(host)
            | Self::Kill(host)
            | Self::Stop(host)
            | Self::Reset(host)
            | Self::MoveToIsland(host, _) => Some(host),
            Self::OriginUp(_) => None,
        }
    }
}

/// A failure's own words, without the values that it shows, which change as the scenario does.
fn gist(reason: &str) -> Vec<&str> {
    let (mut depth, first_line) = (0, reason.lines().next().unwrap_or_default());
    let is_plain = |word: &&str| {
        let was_outside = depth == 0;
        depth += word.matches(['{', '(', '[']).count() as isize - word.matches(['}', ')', ']']).count() as isize;
        was_outside && word.chars().all(char::is_alphabetic)
    };
    first_line.split(' ').filter(is_plain).collect()
}
