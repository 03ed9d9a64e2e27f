//! Which of a node's slots have been woken: one bit each, sixty-four to a word.

use std::task::{Wake, Waker};

use crate::sync::{Arc, AtomicU64, Ordering};

const WORD: usize = u64::BITS as usize;

#[derive(Default)]
pub(crate) struct ReadySet {
    words: Vec<Arc<Word>>,
    slots: usize,
    /// Bits that were taken from the word before `next_word`, and not yet handed out.
    taken: u64,
    next_word: usize,
}

struct Word {
    bits: AtomicU64,
    task: Waker,
}

struct SlotWaker {
    word: Arc<Word>,
    bit: u64,
}

impl Wake for SlotWaker {
    fn wake(self: std::sync::Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &std::sync::Arc<Self>) {
        // Whoever set an earlier bit has woken the task, which has yet to take the word.
        if self.word.bits.fetch_or(self.bit, Ordering::AcqRel) == 0 {
            self.word.task.wake_by_ref();
        }
    }
}

impl ReadySet {
    /// The waker of one more slot. `task` must be the same each time.
    pub(crate) fn add(&mut self, task: &Waker) -> Waker {
        if self.slots.is_multiple_of(WORD) {
            self.words.push(Arc::new(Word {
                bits: AtomicU64::new(0),
                task: task.clone(),
            }));
        }
        let word = self.words[self.slots / WORD].clone();
        let bit = 1 << (self.slots % WORD);
        self.slots += 1;
        Waker::from(std::sync::Arc::new(SlotWaker { word, bit }))
    }

    /// The next woken slot of this sweep. After `None`, a new sweep begins.
    ///
    /// A sweep that is left unfinished goes on where it was, so that no slot is starved.
    #[inline]
    pub(crate) fn next(&mut self) -> Option<usize> {
        while self.taken == 0 {
            let Some(word) = self.words.get(self.next_word) else {
                self.next_word = 0;
                return None;
            };
            self.next_word += 1;
            if word.bits.load(Ordering::Acquire) != 0 {
                self.taken = word.bits.swap(0, Ordering::AcqRel);
            }
        }
        let bit = self.taken.trailing_zeros() as usize;
        self.taken &= self.taken - 1;
        Some((self.next_word - 1) * WORD + bit)
    }

    /// Whether a sweep was left unfinished. The task may wait only after a whole one.
    #[inline]
    pub(crate) fn is_mid_sweep(&self) -> bool {
        self.next_word != 0
    }
}
