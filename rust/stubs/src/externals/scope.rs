use nx_array_dispatch::Scope;
use std::sync::Arc;

externals! {
    fn nx_ml_scope_begin(rt, _unit: ()) as "Scope.run" -> Arc<Scope> {
        Arc::default()
    }

    fn nx_ml_scope_end(rt, scope: Arc<Scope>) as "Scope.run" -> () {
        scope.end(rt);
    }
}
