//! Whether a link goes plainly or inside TLS.
//!
//! Some filters cut or swallow all TCP that is not TLS. So a dial that connects and gets no handshake through is made
//! once more the other way, and an address that needed TLS is dialled so at first for a while.

use alloc::collections::BTreeMap;
use core::net::IpAddr;
use core::time::Duration;

use crate::Instant;
use crate::node::Tls;
use crate::node::context::Context;

/// How long a handshake may go unanswered before the other way is tried beside it. That is within the origin's grace.
/// A peer that is only slow costs a socket for a moment, since the first dial goes on and is a round trip ahead.
pub const UNANSWERED: Duration = Duration::from_millis(200);
/// After this long the plain way gets another try, since a filter may have gone, or a laptop have left it behind.
const MEMORY: Duration = Duration::from_secs(3600);
const MAX_ADDRESSES: usize = 1024;
/// A TLS handshake record's type. A plain link starts with 0 or 1, the high byte of a length.
const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Plain,
    Tls,
}

/// The addresses that needed TLS, each with when that was found.
#[derive(Default)]
pub struct Ways(BTreeMap<IpAddr, Instant>);

impl Way {
    /// The way of an accepted connection, by its first byte.
    pub fn accepted(cx: &Context, first: u8) -> Self {
        if first == TLS_HANDSHAKE && cx.config().tls != Tls::Never { Self::Tls } else { Self::Plain }
    }

    /// What to try when this fails, if the settings leave a choice.
    pub fn other(self, cx: &Context) -> Option<Self> {
        (cx.config().tls == Tls::Auto).then_some(if self == Self::Plain { Self::Tls } else { Self::Plain })
    }
}

impl Ways {
    /// The way to try first.
    pub fn to(&self, cx: &Context, address: IpAddr) -> Way {
        let needed_tls = self.0.get(&address).is_some_and(|since| cx.now() - *since < MEMORY);
        if needed_tls || cx.config().tls == Tls::Always { Way::Tls } else { Way::Plain }
    }

    /// A dial of ours has got its handshake through. When the memory is full, the oldest is forgotten.
    pub fn learn(&mut self, cx: &Context, address: IpAddr, way: Way) {
        if way == Way::Plain {
            self.0.remove(&address);
        } else if self.to(cx, address) == Way::Plain {
            self.0.insert(address, cx.now());
            if self.0.len() > MAX_ADDRESSES {
                let oldest = self.0.iter().min_by_key(|(_, since)| **since).map(|(address, _)| *address);
                self.0.retain(|address, _| Some(*address) != oldest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use core::net::Ipv4Addr;

    use super::*;
    use crate::Id;
    use crate::node::Config;

    #[test]
    fn a_full_memory_forgets_its_oldest_address() {
        let mut cx = Context::new(Instant::ZERO, Id([0; 20]), Config { tls: Tls::Auto, ..Config::default() }, [0; 32]);
        let (mut ways, address) = (Ways::default(), |number: usize| Ipv4Addr::from_bits(!(number as u32)).into());
        for number in 0..=MAX_ADDRESSES {
            cx.advance(Instant::from_millis(number as u64));
            ways.learn(&cx, address(number), Way::Tls);
        }
        assert_eq!([0, 1, MAX_ADDRESSES].map(|number| ways.to(&cx, address(number))), [Way::Plain, Way::Tls, Way::Tls]);
    }
}
