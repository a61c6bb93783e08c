//! Which block a cache gives, and which it gives up.

use nx_array_memory::cache::{Cache, Shelf, size_class};

fn shelf(size: usize, user: usize) -> Shelf {
    Shelf { size, user }
}

fn stale(cache: &Cache<char>) -> (String, bool) {
    let mut freed = String::new();
    let is_watched = cache.free_stale(|blocks| freed.extend(blocks));
    (freed, is_watched)
}

#[test]
fn the_newest_is_reused_and_the_oldest_given_up() {
    const MIB: usize = 1 << 20;
    let cache = Cache::new();
    let put = |(mib, name)| cache.put(shelf(mib * MIB, 0), name);
    assert_eq!([(1, 'a'), (2, 'b'), (1, 'c'), (1, 'd')].map(put), [true, false, false, false]);
    assert_eq!([MIB, 3 * MIB].map(|size| cache.take(shelf(size, 0))), [Some('d'), None]);
    assert_eq!(stale(&cache), ("".into(), true));
    put((2, 'e'));
    assert_eq!(cache.take_beyond(5 * MIB), ['a']);
    assert_eq!(stale(&cache), ("bc".into(), true));
    assert_eq!(stale(&cache), ("e".into(), false));
    assert!(put((1, 'f')), "nobody was watching");
    assert_eq!(cache.free_all(|blocks| blocks), ['f']);
}

#[test]
fn a_user_gets_its_own_blocks_first() {
    let cache = Cache::new();
    for (user, name) in [(7, 'a'), (7, 'b'), (3, 'c')] {
        assert!(!cache.put(shelf(10, user), name));
    }
    assert_eq!(
        [7; 4].map(|user| cache.take(shelf(10, user))),
        [Some('b'), Some('a'), Some('c'), None]
    );
}

#[test]
fn a_size_wastes_little_and_is_its_own_class() {
    for len in (0..40).flat_map(|shift| [4096 << shift, (4097 << shift) + 1, 8191 << shift]) {
        let size = size_class(len, 256).unwrap();
        assert!((len..=len + len / 16).contains(&size));
        assert_eq!(size_class(size, 256), Some(size));
    }
    assert_eq!(size_class(usize::MAX, 256), None);
}
