module Nx = Nx_array
module Ops = Nx.Ops

let numel shape = Array.fold_left ( * ) 1 shape
let reverse a = Nx.slice ~axis:0 ~step:(-1) a
let repeated dtype shape x = Nx.broadcast shape (Nx.full dtype [||] x)

let of_floats dtype shape values =
  Nx.of_array dtype shape (Array.map (Nx.Dtype.of_float dtype) values)

let vector dtype values = Nx.of_array dtype [| Array.length values |] values

let bytes_of buffer =
  Nx.v Uint8 (Nx.Layout.contiguous [| Nx.Buffer.length buffer |]) buffer

let iota = Sample.iota
let floats a = Nx.to_array (Ops.cast Float64 a)

let noise ~seed shape =
  let random = Random.State.make [| seed |] in
  Array.init (numel shape) (fun _ -> Random.State.float random 2. -. 1.)
  |> Nx.of_array Float32 shape

let coin_flips ~seed dtype shape =
  Ops.(cast dtype (round (abs (noise ~seed shape))))

let holds shape values a =
  Check.ints ~expected:shape (Nx.shape a);
  Check.floats ~expected:(Array.map float values) (floats a)

let exactly expected a = Check.same_floats ~expected (floats a)
let is_dead a = Nx.Buffer.dead (Nx.buffer a) <> None
let is_free buffer = Nx.Claim.exclusive buffer ignore = Some ()

let with_threads count f =
  let before = Nx.threads () in
  Nx.set_threads count;
  Fun.protect ~finally:(fun () -> Nx.set_threads before) f

let has_zero (Nx.Dtype.Any dtype) = not (Nx.Dtype.equal dtype Float8_e8m0fnu)

let for_each_dtype name f =
  List.iter
    (fun (Nx.Dtype.Any dtype as any) ->
      Check.test (name ^ ", " ^ Nx.Dtype.name dtype) (fun () -> f any))
    (List.filter has_zero Nx.Dtype.all)

let is_complex (type v s) (dtype : (v, s) Nx.Dtype.t) =
  match Nx.Dtype.kind dtype with Complex -> true | _ -> false

let is_boolean (type v s) (dtype : (v, s) Nx.Dtype.t) =
  match Nx.Dtype.kind dtype with Boolean -> true | _ -> false
