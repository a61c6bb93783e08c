//! Memories that die together, such as an arena's arrays.

use crate::process::Lock;
use std::sync::{Arc, Weak};

/// What a family needs of its members.
pub(crate) trait Mortal: Send + Sync {
    fn die_with_family(&self, why: &'static str);
}

pub struct Family {
    epitaph: &'static str,
    /// `None` once the family has ended.
    members: Lock<Option<Vec<Weak<dyn Mortal>>>>,
}

impl Family {
    /// `epitaph` is the reason that the members will give for their death.
    pub fn new(epitaph: &'static str) -> Arc<Family> {
        Arc::new(Family { epitaph, members: Lock::new(Some(Vec::new())) })
    }

    /// A member that comes after the end is dead on arrival.
    pub(crate) fn adopt<M: Mortal + 'static>(&self, member: &Arc<M>) {
        if let Some(members) = &mut *self.members.lock() {
            drop_gone(members);
            return members.push(Arc::<M>::downgrade(member));
        }
        member.die_with_family(self.epitaph);
    }

    pub fn end(&self) {
        let members = self.members.lock().take().unwrap_or_default();
        members
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|member| member.die_with_family(self.epitaph));
    }
}

/// Drops the members that are gone, if the list is full. It then leaves room for as many again as
/// remain, which keeps adding one constant in amortised time.
pub(crate) fn drop_gone<M: ?Sized>(members: &mut Vec<Weak<M>>) {
    if members.len() == members.capacity() {
        members.retain(|member| member.strong_count() > 0);
        // The push that follows has its own way to fail.
        _ = members.try_reserve(members.len());
    }
}
