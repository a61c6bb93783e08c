(* Every dtype, loaded and stored as Ops.cast does it, by maps and by kernels.
*)

module K = Nx_array_kernel
module Dtype = Nx_array.Dtype
module Layout = Nx_array.Layout
module Ops = Nx_array.Ops

(* A type of the language, and the dtype that holds it. *)
type own = Own : 'a K.ty * ('v, 's) Dtype.t -> own

let own_types =
  K.
    [
      Own (f64, Float64);
      Own (f32, Float32);
      Own (f16, Float16);
      Own (i64, Int64);
      Own (i32, Int32);
      Own (boolean, Bool);
      Own (complex64, Complex64);
      Own (complex128, Complex128);
    ]

let each_dtype f = List.iter f Dtype.all

(* A Bool's byte may be any that is not zero, and casting keeps it. *)
let normal (type v s) (a : (v, s) Nx_array.t) : (v, s) Nx_array.t =
  match a.dtype with Bool -> Ops.cast Bool (Ops.cast Uint8 a) | _ -> a

let check_maps (Own (ty, own)) =
  let identity = K.(map "identity" (element "x" ty @-> nil) Fun.id) in
  Sample.repeat 2 @@ fun random ->
  each_dtype @@ fun (Any from) ->
  each_dtype @@ fun (Any into) ->
  let is_long = Random.State.int random 20 = 0 in
  let shape = if is_long then [| 2; 2100 |] else Sample.shape random in
  let a = Sample.array random from (Sample.layout random shape) in
  let out = Sample.array random into (Sample.distinct random shape) in
  let cast = Ops.cast into (normal (Ops.cast own a)) in
  let expected = Sample.after_storing (Sample.codes cast) out in
  K.apply identity ~out [ Array a ];
  if Nx_array.Buffer.to_string out.buffer <> expected then
    Check.fail "from %s to %s differs" (Dtype.name from) (Dtype.name into)

(* Ties, range ends and their neighbours, and then random bits. *)
let hard_values (type v s) random (dtype : (v, s) Dtype.t) : (v, s) Nx_array.t =
  let near make =
    List.init 65 Fun.id
    |> List.concat_map (fun k ->
        List.concat_map (make k) [ 0; 1; 2; 3; 4; 8; 11; 24; 53 ])
  in
  let reals k tie =
    let x = ldexp (1. +. ldexp 1. (-tie)) (k - 1) in
    let tiny = ldexp x (-30) and tinier = ldexp x (-150) in
    [
      x; -.x; Float.succ x; Float.pred x; tiny; Float.succ tiny; tinier;
      0.5 -. x
    ]
  and integers k tie =
    let bit n = if n < 0 || n > 63 then 0L else Int64.shift_left 1L n in
    let x = Int64.add (bit k) (bit (k - tie)) in
    Int64.[ x; neg x; succ x; pred x ]
  in
  let cast from values =
    Ops.cast dtype
      (Nx_array.of_array from [| List.length values |] (Array.of_list values))
  in
  let ends = [ 0.; -0.; infinity; neg_infinity; nan; 65520.; 464.; 61440. ] in
  Ops.concat ~axis:0
    [
      cast Float64 (ends @ near reals);
      cast Int64 (near integers);
      Sample.array random dtype (Layout.contiguous [| 4096 |]);
    ]

(* Parameters, and a body that is given the statements so far. *)
type copies =
  | Copies :
      ('f, unit, [ `Kernel ]) K.parameters * (unit K.expr list -> 'f)
      -> copies

(* One kernel that copies each pair of arrays, through [ty]. *)
let copying ty pairs =
  let add (from, into) (Copies (rest, body)) =
    let open K in
    let copy out a = out.%(global_id X) <- a.%(global_id X) in
    Copies
      ( output ~dtype:into "out" ty @-> input ~dtype:from "a" ty @-> rest,
        fun earlier out a -> body (copy out a :: earlier) )
  in
  let (Copies (parameters, body)) =
    List.fold_right add pairs (Copies (K.nil, K.seq))
  in
  K.kernel "copies" parameters (body [])

let check_kernels (Own (ty, own)) =
  let pairs =
    List.concat_map (fun d -> [ (d, Dtype.Any own); (Dtype.Any own, d) ])
      Dtype.all
  in
  let random = Random.State.make [| 1 |] and count = ref 0 in
  let prepare (Dtype.Any from, Dtype.Any into) =
    let a = hard_values random from in
    let out = Nx_array.zeros into (Nx_array.shape a) in
    let check () =
      let expected = Sample.codes (normal (Ops.cast into (Ops.cast own a))) in
      Sample.codes out
      |> Array.iteri @@ fun i code ->
         if code <> expected.(i) then
           Check.fail "%s %S became %s %S, not %S" (Dtype.name from)
             (Sample.codes a).(i) (Dtype.name into) code expected.(i)
    in
    count := Layout.numel a.layout;
    (K.[ Array out; Array a ], check)
  in
  let arguments, checks = List.split (List.map prepare pairs) in
  K.launch (copying ty pairs) ~grid:[| !count |] (List.concat arguments);
  List.iter (fun check -> check ()) checks

let () =
  own_types
  |> List.iter @@ fun (Own (_, dtype) as own) ->
     let name = Dtype.name dtype in
     Check.test ("a map of " ^ name ^ ", over all dtypes and layouts")
       (fun () ->
         check_maps own);
     Check.test ("a kernel of " ^ name ^ ", over all dtypes") (fun () ->
         check_kernels own)

let axpy =
  K.(
    map "axpy"
      (element "x" f32 @-> value "a" f32 @-> element "y" f32 @-> nil)
      (fun x a y -> (a *. x) +. y))

let () =
  Check.test "a map broadcasts, in place, on four threads" @@ fun () ->
  Arrays.with_threads 4 @@ fun () ->
  let row = Sample.iota Int16 [| 1001 |] in
  let y = Nx_array.transpose (Sample.iota Float32 [| 1001; 999 |]) in
  let doubled = Ops.cast Float32 (Ops.add row row) in
  let expected = Ops.add y (Nx_array.broadcast [| 999; 1001 |] doubled) in
  K.apply axpy ~out:y [ Array row; Float 2.; Array y ];
  Check.that "equal" (Nx_array.equal y expected)

let () =
  Check.test "a map of no array fills, and one of no element does nothing"
  @@ fun () ->
  let out = Kit.zeros 5 and empty = Nx_array.zeros Float32 [| 0; 3 |] in
  K.apply K.(map "seven" nil (int 7)) ~out [];
  Check.ints ~expected:(Array.make 5 7) (Kit.to_ints out);
  K.apply axpy ~out:empty [ Array empty; Float 1.; Array empty ]

let () =
  Check.test "of_map computes what the map does" @@ fun () ->
  let x = Kit.floats [| 1.; 2.; 3. |] and out = Kit.floats [| 0.; 0.; 0. |] in
  K.launch (K.of_map axpy) ~grid:[| 256 |]
    [ Array out; Array x; Float 10.; Array x ];
  Check.floats ~expected:[| 11.; 22.; 33. |] (Nx_array.to_array out)

let () = Check.run ()
