let expr node : _ Node.typed = { node; name = "v" }
let node (e : _ Node.typed) = e.node
let nodes es = Array.map node (Array.of_list es)

let untyped : type a. a Node.typed_ty -> Node.ty = function
  | Plain ty | With_members (ty, _) -> ty

let type_of e =
  match Node.type_of (node e) with
  | Some ty -> ty
  | None -> invalid_arg "Nx_array_kernel: a variable cannot hold unit"

let stored_as dtype ty =
  match dtype with
  | Some (Nx_array.Dtype.Any dtype) -> Node.scalar dtype
  | None -> untyped ty

let single role label ty : _ Node.parameter =
  { label; declared_as = untyped ty; role; of_variable = expr; to_node = node }
