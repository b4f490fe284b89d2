//! Cycles per instruction, and the tree of what they went to.

use std::collections::BTreeMap;

use serde::Serialize;
use stallscope_profile::metrics::{self, event};
use stallscope_profile::{Basis, Clock};

use super::time;
use crate::selection::{ranked, ratio, sum};
use crate::{Selection, Span};

#[derive(Clone, Debug, Serialize)]
pub struct Cpi {
    pub range: Span,
    pub cpu: String,
    pub cpi: Option<f64>,
    pub basis: Basis,
    pub instructions: Option<f64>,
    pub instructions_basis: Option<Basis>,
    /// User time.
    pub measured_seconds: Option<f64>,
    pub kernel_seconds: Option<f64>,
    pub waiting_seconds: Option<f64>,
    pub modelled_seconds: Option<f64>,
    pub explained_share: Option<f64>,
    pub tree: Vec<Node>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Node {
    pub name: String,
    /// Of the whole tree.
    pub share: f64,
    pub cpi: Option<f64>,
    pub children: Vec<Node>,
}

pub fn cpi(selection: &Selection<'_>) -> Cpi {
    let (run, split) = (&selection.profile.run, time::split(selection));
    let explained = sum(selection.slots());
    let name = format!("{}{}", metrics::EVENT, event::INSTRUCTIONS);
    let instructions = selection.total(&name).filter(|&count| count > 0.0);
    let cpi = instructions.map(|count| explained * run.clock_hz / count);
    let leaves = selection
        .profile
        .metrics_under(metrics::SLOTS)
        .filter_map(|(metric, path)| Some((path, ratio(sum(selection.cells_of(metric)), explained)?)));
    Cpi {
        range: selection.span,
        cpu: run.system.model.clone(),
        cpi,
        basis: Basis::Modelled,
        // The unexplained time is taken to run at the same rate.
        instructions: instructions.zip(selection.explained_share()).map(|(count, share)| (count / share).round()),
        instructions_basis: instructions.and(selection.basis(&name)),
        measured_seconds: (run.clock == Clock::Sampled).then_some(split.user_seconds),
        kernel_seconds: split.kernel_seconds,
        waiting_seconds: split.waiting_seconds,
        modelled_seconds: (run.clock == Clock::Modelled).then_some(explained),
        explained_share: selection.explained_share(),
        tree: nodes(leaves.collect(), cpi, 0),
    }
}

/// The deepest tree that is shown. Deeper levels stay in their names.
const MAX_DEPTH: usize = 16;

/// Paths below some level of the tree, with their shares.
type Leaves<'a> = Vec<(&'a str, f64)>;

fn nodes(leaves: Leaves<'_>, cpi: Option<f64>, depth: usize) -> Vec<Node> {
    let mut branches: BTreeMap<&str, (f64, Leaves<'_>)> = BTreeMap::new();
    for (path, share) in leaves {
        let (name, rest) =
            path.split_once('.').filter(|_| depth < MAX_DEPTH).map_or((path, None), |(name, rest)| (name, Some(rest)));
        let (total, below) = branches.entry(name).or_default();
        *total += share;
        below.extend(rest.map(|rest| (rest, share)));
    }
    let node = |(name, (share, below)): (&str, (f64, Leaves<'_>))| Node {
        name: name.into(),
        share,
        cpi: cpi.map(|cpi| cpi * share),
        children: nodes(below, cpi, depth + 1),
    };
    ranked(branches, |branch| branch.0).into_iter().map(node).collect()
}
