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
            // Sweeping only when full keeps adoption constant in amortised time.
            if members.len() == members.capacity() {
                members.retain(|member| member.strong_count() > 0);
                members.reserve(members.len());
            }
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
