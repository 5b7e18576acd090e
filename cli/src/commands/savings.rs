//! `lanfirst savings`.

use std::collections::BTreeMap;
use std::fmt::Write;

use lanfirst_host::{Card, Error, Traffic};
use serde_json::{Value, json};
use time::Date;

use crate::args::Options;
use crate::console::{bytes, console, count};
use crate::neighbours;

const BAR: u128 = 20;
/// The Julian day of 1970-01-01.
const EPOCH: i32 = 2_440_588;

/// This machine's traffic, and that of the whole group.
#[derive(Clone, Copy, Default)]
struct Row {
    own: Traffic,
    group: Traffic,
}

struct Savings {
    days: BTreeMap<Date, Row>,
    total: Row,
    /// Those that have answered, this one included.
    machines: usize,
}

pub fn run(prometheus: bool, options: &Options) -> Result<(), Error> {
    let (neighbours, _) = neighbours::look(options, &options.groups()?)?;
    let others: Vec<Card> = neighbours.into_iter().filter_map(|neighbour| neighbour.card).collect();
    let savings = Savings::new(&options.state()?.card()?, &others);
    if prometheus {
        console().raw(savings.metrics().as_bytes())
    } else {
        console().result(savings.table(), &savings.object())
    }
}

impl Savings {
    fn new(own: &Card, others: &[Card]) -> Self {
        let mut savings = Self { days: BTreeMap::new(), total: Row::default(), machines: 1 + others.len() };
        for (card, is_own) in others.iter().map(|card| (card, false)).chain([(own, true)]) {
            savings.total.add(card.total, is_own);
            for &(day, traffic) in &card.days {
                let date = EPOCH.checked_add_unsigned(day).and_then(|day| Date::from_julian_day(day).ok());
                date.into_iter().for_each(|date| savings.days.entry(date).or_default().add(traffic, is_own));
            }
        }
        // Members tell only of so many days.
        while savings.days.len() > Card::MAX_DAYS {
            savings.days.pop_first();
        }
        savings
    }

    fn table(&self) -> String {
        let most = self.days.values().map(|row| row.group.saved).max().unwrap_or(0).max(1);
        let line = |label: &str, cells: [String; 5]| {
            format!("{label:<10}{}", cells.map(|cell| format!("{cell:>11}")).concat())
        };
        let figures = |Row { own, group }: Row| {
            [own.saved, own.served, own.origin, group.saved, group.origin].map(|it| bytes(it).to_string())
        };
        let mut lines = vec![
            format!("{:10}{:^33}{:^22}", "", "this machine", format!("group of {}", count(self.machines, "machine")))
                .trim_end()
                .into(),
            line("day (UTC)", ["saved", "served", "origin", "saved", "origin"].map(Into::into)),
        ];
        for (date, row) in &self.days {
            let bar = "#".repeat((u128::from(row.group.saved) * BAR).div_ceil(most.into()) as usize);
            lines.push(format!("{}  {bar}", line(&date.to_string(), figures(*row))).trim_end().into());
        }
        lines.push(line("ever", figures(self.total)));
        lines.join("\n")
    }

    fn object(&self) -> Value {
        let days = self.days.iter().map(|(date, row)| {
            let mut day = row.object();
            day["date"] = date.to_string().into();
            day
        });
        let mut object = self.total.object();
        object["event"] = "savings".into();
        object["group"]["machines"] = self.machines.into();
        object["days"] = days.collect();
        object
    }

    /// The group's figures fall when a machine is off, so they are no counters.
    fn metrics(&self) -> String {
        let (Row { own, group }, mut text) = (self.total, String::new());
        for (name, kind, help, value) in [
            ("saved_bytes_total", "counter", "Bytes that other machines supplied in place of an origin.", own.saved),
            ("served_bytes_total", "counter", "Bytes sent to peers.", own.served),
            ("origin_bytes_total", "counter", "Bytes taken from origins.", own.origin),
            ("group_saved_bytes", "gauge", "Bytes saved by all the machines that answered.", group.saved),
            ("group_served_bytes", "gauge", "Bytes sent to peers by those machines.", group.served),
            ("group_origin_bytes", "gauge", "Bytes taken from origins by those machines.", group.origin),
            ("group_machines", "gauge", "Machines that answered, this one included.", self.machines as u64),
        ] {
            let _ =
                writeln!(text, "# HELP lanfirst_{name} {help}\n# TYPE lanfirst_{name} {kind}\nlanfirst_{name} {value}");
        }
        text
    }
}

impl Row {
    fn add(&mut self, traffic: Traffic, is_own: bool) {
        self.group.add(traffic);
        self.own.add(if is_own { traffic } else { Traffic::default() });
    }

    fn object(self) -> Value {
        let of = |it: Traffic| json!({"saved_bytes": it.saved, "served_bytes": it.served, "origin_bytes": it.origin});
        let mut object = of(self.own);
        object["group"] = of(self.group);
        object
    }
}
