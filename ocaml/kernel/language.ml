open Typed

type 'a ty = 'a Node.typed_ty
type 'a expr = 'a Node.typed
type i32 = [ `I32 ]
type i64 = [ `I64 ]
type f16 = [ `F16 ]
type f32 = [ `F32 ]
type f64 = [ `F64 ]
type boolean = [ `Boolean ]
type integer = [ i32 | i64 ]
type real = [ f16 | f32 | f64 ]
type number = [ integer | real ]
type scalar = [ number | boolean ]

let i32 : i32 ty = Plain (Node.scalar Int32)
let i64 : i64 ty = Plain (Node.scalar Int64)
let f16 : f16 ty = Plain (Node.scalar Float16)
let f32 : f32 ty = Plain (Node.scalar Float32)
let f64 : f64 ty = Plain (Node.scalar Float64)
let boolean : boolean ty = Plain (Node.scalar Bool)

let integer ty n =
  let high = Int64.to_int (Int64.shift_right n 32) in
  expr (Node.integer ty ~high ~low:(Int64.to_int n land 0xFFFF_FFFF))

let int n = integer (untyped i32) (Int64.of_int n)
let int64 n = integer (untyped i64) n
let float x = expr (Node.float (untyped f32) x)
let half x = expr (Node.float (untyped f16) x)
let double x = expr (Node.float (untyped f64) x)
let bool truth = expr (Node.bool truth)
let unit : unit expr = expr (Node.unit ())
let cast ty x = expr (Node.cast (untyped ty) (node x))
let to_string e = Node.to_string (node e)

(* Control *)

let if_ test yes no = expr (Node.if_ (node test) (node yes) (node no))
let when_ test body = if_ test body unit
let named name (e : _ expr) : _ expr = { node = e.node; name }
let immutable name ty = Node.variable name ~is_mutable:false ty

let ( let* ) (value : _ expr) body =
  match Node.type_of value.node with
  | None -> expr (Node.then_ value.node (node (body (expr unit.node))))
  | Some ty ->
      let variable = immutable value.name ty in
      expr (Node.let_ variable value.node (node (body (expr variable))))

let seq statements =
  let prepend rest statement = expr (Node.then_ (node statement) (node rest)) in
  match List.rev statements with
  | [] -> unit
  | last :: earlier -> List.fold_left prepend last earlier

let for_ ?(name = "i") first stop body =
  let i = immutable name (type_of first) in
  expr (Node.for_ i (node first) (node stop) (node (body (expr i))))

let while_ test body = expr (Node.while_ (node test) (node body))
let return_value result = expr (Node.return (node result))
let return : unit expr = return_value unit

(* Places and arrays *)

type 'a place = 'a Node.place = { stored : Node.t; seen_as : Node.ty }
type ('a, 'access) array = { variable : Node.t; elements : Node.ty }

let ( let& ) (value : _ expr) body =
  let seen_as = type_of value in
  let stored = Node.variable value.name ~is_mutable:true seen_as in
  expr (Node.let_ stored value.node (node (body { stored; seen_as })))

let read place = expr (Node.cast place.seen_as place.stored)
let write place x = expr (Node.assign place.stored (node x))
let at a i = { stored = Node.element a.variable (node i); seen_as = a.elements }
let ( .%() ) a i = read (at a i)
let ( .%()<- ) a i x = write (at a i) x
let length a = expr (Node.length a.variable (untyped i32))
let length64 a = expr (Node.length a.variable (untyped i64))

let local_array space name ty length body =
  let ty = untyped ty in
  let variable = immutable name (Node.array space ~length ty) in
  expr (Node.let_ variable unit.node (node (body { variable; elements = ty })))

let private_array name = local_array Private name
let threadgroup_array name = local_array Threadgroup name

(* Threads *)

type axis = X | Y | Z

let position kind axis =
  expr (Node.position kind (match axis with X -> 0 | Y -> 1 | Z -> 2))

let global_id axis = position Global axis
let local_id axis = position Local axis
let group_id axis = position Group axis
let group_size axis = position Group_size axis
let grid_size axis = position Grid_size axis
let group_count axis = position Group_count axis
let barrier : unit expr = expr (Node.barrier ())

type update = Add | Sub | Min | Max | And | Or | Xor | Exchange

let atomic update place x =
  let op : Node.atomic =
    match update with
    | Add -> Fetch_add
    | Sub -> Fetch_sub
    | Min -> Fetch_min
    | Max -> Fetch_max
    | And -> Fetch_and
    | Or -> Fetch_or
    | Xor -> Fetch_xor
    | Exchange -> Exchange
  in
  expr (Node.atomic op place.stored [| node x |])

let compare_and_swap place ~seen x =
  expr (Node.atomic Compare_and_swap place.stored [| node seen; node x |])

(* Records and variants *)

type 'm members = 'm Node.members
type 'm record = 'm Node.record
type 'p variant

let member name ty = Node.One (name, untyped ty)
let ( ** ) a b = Node.Both (a, b)
let no_member = Node.Nothing

let record name members : _ ty =
  let only_case = (name, Members.declarations members) in
  With_members (Node.composite name ~is_variant:false [| only_case |], members)

let complex dtype part : _ ty =
  With_members (Node.scalar dtype, member "re" part ** member "im" part)

let complex64 = complex Complex64 f32
let complex128 = complex Complex128 f64

let members_of : type m. m record ty -> m members = function
  | With_members (_, members) -> members
  | Plain _ -> invalid_arg "Nx_array_kernel: not a record type"

let make ty values =
  expr (Node.make (untyped ty) 0 (Members.flatten (members_of ty) values))

let fields ty r = Members.build (members_of ty) (Node.field (node r))

let field ty choose place =
  let chosen = choose (fields ty (read place)) in
  { stored = node chosen; seen_as = type_of chosen }

type ('p, 'm) case = { owner : Node.ty; tag : int; payloads : 'm members }

type ('p, 'own, 'cases) cases = {
  declared : (string * (string * Node.ty) Array.t) list;
  numbered : Node.ty -> first:int -> 'cases;
}

let case name payloads =
  {
    declared = [ (name, Members.declarations payloads) ];
    numbered = (fun owner ~first -> { owner; tag = first; payloads });
  }

let ( ++ ) a b =
  {
    declared = a.declared @ b.declared;
    numbered =
      (fun owner ~first ->
        ( a.numbered owner ~first,
          b.numbered owner ~first:(first + List.length a.declared) ));
  }

let variant name cases : _ ty * _ =
  let declared = Array.of_list cases.declared in
  let ty = Node.composite name ~is_variant:true declared in
  (Plain ty, cases.numbered ty ~first:0)

let inject case values =
  expr (Node.make case.owner case.tag (Members.flatten case.payloads values))

type ('p, 'a) arm = (Node.ty * int) * Node.t Array.t * Node.t

let on case body =
  let variables =
    Array.map
      (fun (name, ty) -> immutable name ty)
      (Members.declarations case.payloads)
  in
  let payloads = Members.build case.payloads (Array.get variables) in
  ((case.owner, case.tag), variables, node (body payloads))

let match_ scrutinee arms =
  expr (Node.match_ (node scrutinee) (Array.of_list arms))

(* Parameters and definitions *)

type ('p, 'use) parameter = ('p, 'use) Node.parameter

let value label = single Whole label
let element label = single Element label

let device_array space ?dtype label ty : _ parameter =
  {
    label;
    declared_as = Node.array space ~length:0 (stored_as dtype ty);
    role = Whole;
    of_variable = (fun variable -> { variable; elements = untyped ty });
    to_node = (fun a -> a.variable);
  }

let input ?dtype label = device_array Input ?dtype label
let output ?dtype label = device_array Output ?dtype label

type (_, _, _) parameters =
  | Nil : ('r expr, 'r, 'use) parameters
  | Cons :
      ('p, 'use) parameter * ('f, 'r, 'use) parameters
      -> ('p -> 'f, 'r, 'use) parameters

let ( @-> ) parameter rest = Cons (parameter, rest)
let nil = Nil

(* Applies a body to fresh variables, each with its role. *)
let rec instantiate : type f r use.
    (f, r, use) parameters -> f -> (Node.t * Node.role) list * Node.t =
 fun parameters body ->
  match parameters with
  | Nil -> ([], node body)
  | Cons (first, rest) ->
      let variable = immutable first.label first.declared_as in
      let body = body (first.of_variable variable) in
      let others, result = instantiate rest body in
      ((variable, first.role) :: others, result)

let variables declared = Array.of_list (List.map fst declared)

let helper name parameters body =
  let declared, result = instantiate parameters body in
  let defined = Node.helper name (variables declared) result in
  let rec call : type f r use. (f, r, use) parameters -> Node.t list -> f =
   fun parameters passed ->
    match parameters with
    | Nil -> expr (Node.call defined (Array.of_list (List.rev passed)))
    | Cons (first, rest) -> fun x -> call rest (first.to_node x :: passed)
  in
  call parameters []

let helper_with_return name parameters body =
  helper name parameters (body return_value)

type kernel
type map

external finish_kernel :
  string -> Node.t Array.t -> Node.t Array.t Array.t -> Node.t -> kernel
  = "nx_ml_kernel"

external finish_map :
  string -> (Node.t * bool * int option) Array.t -> Node.t -> map = "nx_ml_map"

let kernel name parameters body =
  let declared, result = instantiate parameters body in
  let shape = function _, Node.Shaped shape -> Some shape | _ -> None in
  let shapes = Array.of_list (List.filter_map shape declared) in
  finish_kernel name (variables declared) shapes result

let map name parameters body =
  let declared, result = instantiate parameters body in
  let described (variable, (role : Node.role)) =
    match role with
    | Element -> (variable, true, None)
    | Index axis -> (variable, false, Some axis)
    | Whole | Shaped _ -> (variable, false, None)
  in
  finish_map name (Array.of_list (List.map described declared)) result

(* Operators come last, since they shadow the ones used above. *)

let binary op a b = expr (Node.binary op (node a) (node b))
let intrinsic name arguments = expr (Node.intrinsic name (nodes arguments))
let sqrt x = intrinsic "sqrt" [ x ]
let exp x = intrinsic "exp" [ x ]
let log x = intrinsic "log" [ x ]
let fma a b c = intrinsic "fma" [ a; b; c ]
let neg x = expr (Node.negated (node x))
let lnot x = expr (Node.complement (node x))
let not = lnot
let ( && ) a b = if_ a b (bool false)
let ( || ) a b = if_ a (bool true) b
let ( ! ) = read
let ( := ) = write
let ( + ) a b = binary Add a b
let ( - ) a b = binary Sub a b
let ( * ) a b = binary Mul a b
let ( / ) a b = binary Div a b
let ( +. ) a b = binary Add a b
let ( -. ) a b = binary Sub a b
let ( *. ) a b = binary Mul a b
let ( /. ) a b = binary Div a b
let ( mod ) a b = binary Rem a b
let ( land ) a b = binary And a b
let ( lor ) a b = binary Or a b
let ( lxor ) a b = binary Xor a b
let ( lsl ) a b = binary Shl a b
let ( lsr ) a b = binary Unsigned_shr a b
let ( asr ) a b = binary Shr a b
let ( = ) a b = binary Eq a b
let ( <> ) a b = binary Ne a b
let ( < ) a b = binary Lt a b
let ( <= ) a b = binary Le a b
let ( > ) a b = binary Gt a b
let ( >= ) a b = binary Ge a b
let min a b = binary Min a b
let max a b = binary Max a b
