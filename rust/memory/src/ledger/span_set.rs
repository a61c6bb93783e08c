//! Spans of bytes, each with a ticket, that can be searched by overlap and by age at once.
//!
//! The columns of one array all overlap, so a search must not visit every span that it meets. The
//! spans are in a balanced tree, ordered by their start, and each node summarises its subtree: the
//! farthest end, and the oldest and newest tickets. A search skips the subtrees that those rule
//! out.
//!
//! A summary misleads when it mixes long spans with short ones, since the end and the ticket may
//! then come from different spans. So there is one tree for each power of two of length.

use super::span::Ticket;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The bytes from `start` up to `end`, of which there is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Entry {
    pub start: u64,
    pub end: u64,
    pub ticket: Ticket,
}

impl Entry {
    fn length_class(&self) -> u32 {
        (self.end - self.start).ilog2()
    }
}

type Tree = Option<Box<Node>>;

/// A node of a treap: a search tree by `entry` and a heap by `priority`. The priority is a hash,
/// which keeps the tree shallow in whatever order entries come.
struct Node {
    entry: Entry,
    priority: u64,
    before: Tree,
    after: Tree,
    farthest_end: u64,
    oldest: Ticket,
    newest: Ticket,
}

impl Node {
    fn summarise(&mut self) {
        let Entry { end, ticket, .. } = self.entry;
        (self.farthest_end, self.oldest, self.newest) = (end, ticket, ticket);
        for child in [&self.before, &self.after].into_iter().flatten() {
            self.farthest_end = self.farthest_end.max(child.farthest_end);
            self.oldest = self.oldest.min(child.oldest);
            self.newest = self.newest.max(child.newest);
        }
    }

    /// Whether an entry of this subtree may overlap `wanted` and be older.
    fn may_block(&self, wanted: &Entry) -> bool {
        #[cfg(test)]
        tests::VISITS.set(tests::VISITS.get() + 1);
        self.oldest < wanted.ticket && self.farthest_end > wanted.start
    }

    fn blocks(&self, wanted: &Entry) -> bool {
        let Entry { start, end, ticket } = self.entry;
        start < wanted.end && end > wanted.start && ticket < wanted.ticket
    }

    /// Those that have an entry which starts before `wanted` ends.
    fn children_near(&self, wanted: &Entry) -> [Option<&Node>; 2] {
        [self.before.as_deref(), self.after.as_deref().filter(|_| self.entry.start < wanted.end)]
    }

    /// Raises `best` to the ticket of an entry that blocks `wanted`, if there is one.
    fn search_newest(&self, wanted: &Entry, best: &mut Option<Ticket>) {
        // A subtree with tickets on both sides of `wanted`'s may hide its best one anywhere, so it
        // is searched only until some answer is known.
        let may_improve = best.is_none_or(|best| best < self.newest && self.newest < wanted.ticket);
        if !may_improve || !self.may_block(wanted) {
            return;
        }
        *best = self.blocks(wanted).then_some(self.entry.ticket).max(*best);
        let mut children = self.children_near(wanted);
        children.sort_by_key(|child| std::cmp::Reverse(child.map(|child| child.newest)));
        children.into_iter().flatten().for_each(|child| child.search_newest(wanted, best));
    }

    /// The first blocker on the way down. Priorities decide which that is, so it is as if random.
    fn search_topmost(&self, wanted: &Entry) -> Option<Ticket> {
        self.may_block(wanted).then_some(())?;
        let below = || self.children_near(wanted).into_iter().flatten();
        (self.blocks(wanted).then_some(self.entry.ticket))
            .or_else(|| below().find_map(|child| child.search_topmost(wanted)))
    }
}

/// The entries before `entry`, and those after it. `entry` itself is dropped.
fn split(tree: Tree, entry: &Entry) -> (Tree, Tree) {
    let Some(mut node) = tree else { return (None, None) };
    match node.entry.cmp(entry) {
        Ordering::Equal => (node.before, node.after),
        Ordering::Less => {
            let after;
            (node.after, after) = split(node.after.take(), entry);
            node.summarise();
            (Some(node), after)
        }
        Ordering::Greater => {
            let before;
            (before, node.before) = split(node.before.take(), entry);
            node.summarise();
            (before, Some(node))
        }
    }
}

/// Every entry of `before` is less than every entry of `after`.
fn join(before: Tree, after: Tree) -> Tree {
    let mut root = match (before, after) {
        (None, tree) | (tree, None) => return tree,
        (Some(mut before), Some(after)) if before.priority > after.priority => {
            before.after = join(before.after.take(), Some(after));
            before
        }
        (before, Some(mut after)) => {
            after.before = join(before, after.before.take());
            after
        }
    };
    root.summarise();
    Some(root)
}

#[derive(Default)]
pub(super) struct SpanSet {
    by_length_class: BTreeMap<u32, Box<Node>>,
}

impl SpanSet {
    pub(super) fn is_empty(&self) -> bool {
        self.by_length_class.is_empty()
    }

    /// Puts `node` where `entry` is, or would be.
    fn replace(&mut self, entry: &Entry, node: Tree) {
        let (before, after) = split(self.by_length_class.remove(&entry.length_class()), entry);
        if let Some(root) = join(join(before, node), after) {
            self.by_length_class.insert(entry.length_class(), root);
        }
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        let node = Node {
            entry,
            priority: BuildHasherDefault::<DefaultHasher>::new().hash_one(entry),
            before: None,
            after: None,
            farthest_end: entry.end,
            oldest: entry.ticket,
            newest: entry.ticket,
        };
        self.replace(&entry, Some(Box::new(node)));
    }

    pub(super) fn remove(&mut self, entry: &Entry) {
        self.replace(entry, None);
    }

    /// The ticket of an entry that overlaps `wanted` and is older. If `wanted` is newer than every
    /// entry, it is the newest such ticket.
    pub(super) fn older_overlap(&self, wanted: &Entry) -> Option<Ticket> {
        let mut best = None;
        self.by_length_class.values().for_each(|root| root.search_newest(wanted, &mut best));
        best
    }

    /// [`SpanSet::older_overlap`], drawn without regard to age.
    pub(super) fn random_older_overlap(&self, wanted: &Entry) -> Option<Ticket> {
        self.by_length_class.values().find_map(|root| root.search_topmost(wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    thread_local! {
        pub(super) static VISITS: Cell<usize> = const { Cell::new(0) };
    }

    #[test]
    fn agrees_with_a_list() {
        let mut random = fastrand::Rng::with_seed(11);
        let (mut set, mut list) = (SpanSet::default(), Vec::<Entry>::new());
        let mut outcomes = [0; 2];
        for now in 1..20_000 {
            let start = random.u64(..4000);
            let longest = 1 << random.u32(..10);
            let fresh = Entry { start, end: start + random.u64(1..=longest), ticket: Ticket(now) };
            for wanted in [fresh, Entry { ticket: Ticket(random.u64(..now)), ..fresh }] {
                let is_answer = |entry: &&Entry| {
                    entry.start.max(wanted.start) < entry.end.min(wanted.end)
                        && entry.ticket < wanted.ticket
                };
                let answers: Vec<Ticket> =
                    list.iter().filter(is_answer).map(|e| e.ticket).collect();
                match set.older_overlap(&wanted) {
                    found if wanted == fresh => assert_eq!(found, answers.iter().copied().max()),
                    Some(found) => assert!(answers.contains(&found)),
                    None => assert_eq!(answers, []),
                }
                let drawn = set.random_older_overlap(&wanted);
                assert!(drawn.map_or(answers.is_empty(), |drawn| answers.contains(&drawn)));
                outcomes[usize::from(answers.is_empty())] += 1;
            }
            set.insert(fresh);
            list.push(fresh);
            while list.len() > random.usize(100..200) {
                set.remove(&list.swap_remove(random.usize(..list.len())));
            }
        }
        assert!(outcomes.iter().all(|&count| count > 5000), "{outcomes:?}");
        list.iter().for_each(|entry| set.remove(entry));
        assert!(set.is_empty());
    }

    #[test]
    fn a_search_visits_few_nodes() {
        const COUNT: u64 = 8000;
        type Pattern = fn(u64) -> (u64, u64);
        let patterns: [(&str, Pattern); 5] = [
            ("columns", |k| (k, k + 100 * COUNT)),
            ("rows", |k| (100 * k, 100 * k + 100)),
            ("one span", |_| (0, 100)),
            ("suffixes and cells", |k| (k, if k % 2 == 0 { COUNT } else { k + 1 })),
            ("columns of two arrays", |k| {
                (k % 2 * 9 * COUNT + k, k % 2 * 9 * COUNT + k + 8 * COUNT)
            }),
        ];
        for (name, pattern) in patterns {
            for is_shuffled in [false, true] {
                let mut spans: Vec<_> = (0..COUNT).map(pattern).collect();
                if is_shuffled {
                    fastrand::Rng::with_seed(3).shuffle(&mut spans);
                }
                let entry = |(&(start, end), k)| Entry { start, end, ticket: Ticket(k) };
                let entries: Vec<Entry> = spans.iter().zip(1..).map(entry).collect();
                let mut set = SpanSet::default();
                VISITS.set(0);
                for entry in &entries {
                    set.older_overlap(entry);
                    set.insert(*entry);
                }
                for entry in &entries {
                    set.older_overlap(entry);
                }
                for entry in &entries {
                    set.older_overlap(entry);
                    set.remove(entry);
                }
                let each = VISITS.get() / (3 * entries.len());
                assert!(each < 100, "{name}: {each} visits for each search");
            }
        }
    }
}
