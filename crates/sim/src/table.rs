//! Instruction tables: what each form of instruction costs, apart from its loads and stores.
//!
//! A row has six fields, separated by tabs: mnemonics, and then their operand forms, each separated by spaces; issue
//! slots; latency; ports, such as `2*p0|p1+p5`; and the cycles for which it holds the divider. `-` stands for none.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A set of ports, a bit for each.
pub type Ports = u32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    pub slots: u8,
    pub latency: u16,
    /// How many cycles it needs of each set of ports.
    pub ports: SmallVec<[(Ports, u8); 2]>,
    pub divider: u8,
}

#[derive(Debug)]
pub struct Table {
    ports: Vec<String>,
    aliases: BTreeMap<String, String>,
    timings: Vec<Timing>,
    forms: FxHashMap<String, usize>,
}

impl Table {
    pub fn new(ports: &[String], aliases: &BTreeMap<String, String>) -> Self {
        Self { ports: ports.to_vec(), aliases: aliases.clone(), timings: Vec::new(), forms: FxHashMap::default() }
    }

    /// Adds the rows of `text`, which replace earlier ones for the same forms.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            self.add_row(line).map_err(|problem| format!("line {number}: {problem}"))?;
        }
        Ok(())
    }

    fn add_row(&mut self, line: &str) -> Result<(), String> {
        let [mnemonics, forms, slots, latency, ports, divider] = line.split('\t').collect::<Vec<_>>()[..] else {
            return Err("a row has six fields, separated by tabs".into());
        };
        let usage = |part: &str| {
            let (count, set) = part.split_once('*').unwrap_or(("1", part));
            Ok((self.port_set(set)?, number(count)?))
        };
        let ports = ports.split('+').filter(|&part| part != "-").map(usage).collect::<Result<_, String>>()?;
        self.timings.push(Timing {
            slots: number(slots)?,
            latency: number(latency)?,
            ports,
            divider: number(divider)?,
        });
        for mnemonic in mnemonics.split(' ') {
            for operands in forms.split(' ') {
                let name = if operands == "-" { mnemonic.into() } else { [mnemonic, operands].join(" ") };
                self.forms.insert(name, self.timings.len() - 1);
            }
        }
        Ok(())
    }

    /// Reads a set such as `p0|p1`.
    pub fn port_set(&self, set: &str) -> Result<Ports, String> {
        let mut names = set.split('|').flat_map(|name| self.aliases.get(name).map_or(name, String::as_str).split('|'));
        names.try_fold(0, |mask, name| match self.ports.iter().position(|port| port == name) {
            Some(index) => Ok(mask | 1 << index),
            None => Err(format!("`{name}` is not one of the CPU's ports")),
        })
    }

    pub fn get(&self, form: &str) -> Option<&Timing> {
        self.forms.get(form).map(|&index| &self.timings[index])
    }
}

fn number<T: std::str::FromStr + Default>(field: &str) -> Result<T, String> {
    if field == "-" {
        Ok(T::default())
    } else {
        field.parse().map_err(|_| format!("`{field}` is not a number in range"))
    }
}
