//! Samples a process and all its descendants by their CPU time.

use std::io;
use std::time::Duration;

use perf_event_open_sys::bindings as sys;
use stallscope_process::{Pid, StackSnapshot, now};

use crate::record::{self, Record};
use crate::ring::{Ring, open_event};

/// Ring sizes to try. An ordinary user is always allowed the last on every CPU.
const RING_BYTES: [usize; 4] = [4 << 20, 2 << 20, 1 << 20, 512 << 10];
/// The most that all rings together should take.
const TOTAL_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SamplerError {
    #[error("perf_event_open failed: {0}")]
    Open(io::Error),
    #[error("the sample buffers could not be mapped: {0}")]
    Map(io::Error),
}

impl SamplerError {
    /// Events are allowed, and the limit on locked memory is what stands in the way.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Map(_))
    }
}

pub struct Sampler {
    /// An inherited event can have a buffer only if it is bound to one CPU.
    rings: Vec<Ring>,
    period: Duration,
    sees_kernel: bool,
    /// Records that may yet be preceded by one from another CPU.
    recent: Vec<(Duration, Record)>,
}

impl Sampler {
    /// Sampling starts when `pid` next calls exec.
    pub fn open(pid: Pid, period: Duration) -> Result<Self, SamplerError> {
        let open = |sees_kernel: bool| {
            let attributes = attributes(period, sees_kernel);
            let cpus =
                nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_CONF).ok().flatten().unwrap_or(1) as usize;
            let events = (0..cpus).map(|cpu| open_event(&attributes, pid, cpu));
            // A CPU that is offline has no events.
            let online =
                events.filter(|event| !event.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV)));
            online.collect::<io::Result<Vec<_>>>().map(|events| (events, sees_kernel))
        };
        let (events, sees_kernel) = open(true).or_else(|_| open(false)).map_err(SamplerError::Open)?;
        let mut rings = Err(io::ErrorKind::OutOfMemory.into());
        for bytes in
            RING_BYTES.into_iter().filter(|&bytes| bytes * events.len() <= TOTAL_BYTES || bytes == RING_BYTES[3])
        {
            rings = rings.or_else(|_| events.iter().map(|event| Ring::map(event, bytes)).collect());
        }
        Ok(Self { rings: rings.map_err(SamplerError::Map)?, period, sees_kernel, recent: Vec::new() })
    }

    /// Whether time in the kernel is sampled too. If not, it is skipped.
    pub fn sees_kernel(&self) -> bool {
        self.sees_kernel
    }

    /// The records since the last call, with their times and in that order.
    pub fn drain(&mut self) -> impl Iterator<Item = (Duration, Record)> {
        let cutoff = now();
        for ring in &mut self.rings {
            ring.drain(|bytes| self.recent.extend(record::decode(bytes, self.period)));
        }
        self.recent.sort_by_key(|&(time, _)| time);
        let settled = self.recent.partition_point(|&(time, _)| time <= cutoff);
        self.recent.drain(..settled)
    }
}

fn attributes(period: Duration, sees_kernel: bool) -> sys::perf_event_attr {
    let mut attributes = sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: sys::PERF_COUNT_SW_CPU_CLOCK.into(),
        sample_type: record::SAMPLE_TYPE,
        sample_regs_user: record::USER_REGISTERS,
        sample_stack_user: StackSnapshot::MAX_BYTES as u32,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.sample_period = period.as_nanos() as u64;
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes.set_enable_on_exec(1);
    attributes.set_inherit(1);
    attributes.set_exclude_kernel((!sees_kernel).into());
    attributes.set_exclude_hv(1);
    attributes.set_sample_id_all(1);
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    attributes
}
