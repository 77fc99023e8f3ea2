//! The trees of all spans of a name, from one reading.

use super::{Around, Closed, SpanTest, Tree, Visitor, Walk, tree_builder::Builder};
use crate::{
    source::Trace,
    stream::{Filter, RawKind, RecordRef, SpanId},
};
use foldhash::HashMap;
use std::collections::VecDeque;

/// The trees of the outermost spans called `name` that pass a filter, each once all its spans
/// have closed.
pub(crate) fn trees<'t>(
    trace: &'t Trace,
    name: String,
    filter: &Filter,
) -> impl Iterator<Item = Tree<'t>> + use<'t> {
    let (test, growing, grown) =
        (SpanTest::new(trace, filter), HashMap::default(), VecDeque::new());
    let mut forest = Forest { name, test, growing, grown };
    let records = Filter::all().between(filter.since, filter.until).with_polls();
    let mut walk = Some(Walk::unordered(trace, &records));
    std::iter::from_fn(move || {
        walk.take_if(|walk| !walk.run(&mut forest));
        forest.grown.pop_front()
    })
}

struct Forest<'t> {
    name: String,
    test: SpanTest<'t>,
    /// The unfinished trees by their roots, each with how many of its spans are open.
    growing: HashMap<SpanId, (Builder<'t>, usize)>,
    grown: VecDeque<Tree<'t>>,
}

impl Forest<'_> {
    fn is_named(&self, record: &RecordRef<'_, '_>) -> bool {
        record.is_span() && record.site.is_some_and(|site| site.name == self.name)
    }
}

impl<'t> Visitor<'t> for Forest<'t> {
    /// The root of a span's tree, and its node in that tree.
    type Data = Option<(SpanId, usize)>;

    fn see(&mut self, record: &RecordRef<'t, '_>, around: &mut Around<'t, Self::Data>) -> bool {
        if record.kind == RawKind::Event {
            self.begin(record, around);
        } else if matches!(record.kind, RawKind::Enter | RawKind::Leave)
            && let Some((root, node)) = around.parent(record).and_then(|it| it.data)
            && let Some((builder, _)) = self.growing.get_mut(&root)
        {
            builder.follow(node, record);
        }
        true
    }

    fn begin(
        &mut self,
        record: &RecordRef<'t, '_>,
        around: &mut Around<'t, Self::Data>,
    ) -> Self::Data {
        let (root, parent) = match around.parent(record).and_then(|it| it.data) {
            Some((root, parent)) => (root, Some(parent)),
            None => (record.span_id().filter(|_| self.is_named(record))?, None),
        };
        let (builder, open) = self.growing.entry(root).or_insert_with(|| (Builder::new(root), 0));
        let (count, node) = (builder.nodes.len(), builder.add(record, parent)?);
        *open += usize::from(record.is_span() && node == count);
        record.is_span().then_some((root, node))
    }

    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, _: &mut Around<'t, Self::Data>) {
        let Some((root, node)) = closed.span.data else { return };
        let Some((builder, open)) = self.growing.get_mut(&root) else { return };
        builder.close(node, closed);
        *open -= 1;
        let is_whole = *open == 0;
        let Some((mut builder, _)) = is_whole.then(|| self.growing.remove(&root)).flatten() else {
            return;
        };
        // A span that fails the filter may hold others that pass.
        let mut pending = vec![0];
        while let Some(at) = pending.pop() {
            let record = builder.nodes[at].record.record();
            if self.is_named(&record) && self.test.passes(&record, record.timing()) {
                self.grown.push_back(builder.take_tree(at));
            } else {
                pending.extend(builder.nodes[at].children.iter().rev());
            }
        }
    }

    fn is_done(&self) -> bool {
        !self.grown.is_empty()
    }
}
