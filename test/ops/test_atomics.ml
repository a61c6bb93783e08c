(* What each operation computes, with nobody racing. *)

module Nx = Nx_array
module A = Nx.Atomic

let random = Random.State.make [| 5 |]

let over dtype count bytes =
  Nx.v dtype (Nx.Layout.contiguous [| count |]) (Nx.Buffer.of_string bytes)

(* Integers and truth values as [int64], and back with wrapping. *)
type 'v integers = { widen : 'v -> int64; narrow : int64 -> 'v; signed : bool }

let integers : type v s. (v, s) Nx.Dtype.t -> v integers option =
 fun dtype ->
  let spare = 64 - Nx.Dtype.bits dtype in
  let carried signed (carrier : v Nx.Dtype.integer) : v integers option =
    let shift = Int64.(if signed then shift_right else shift_right_logical) in
    let wrap n = shift (Int64.shift_left n spare) spare in
    let make to_int64 of_int64 =
      let widen x = wrap (to_int64 x) and narrow n = of_int64 (wrap n) in
      Some { widen; narrow; signed }
    in
    match carrier with
    | As_int -> make Int64.of_int Int64.to_int
    | As_int32 -> make Int64.of_int32 Int64.to_int32
    | As_int64 -> make Fun.id Fun.id
  in
  match Nx.Dtype.kind dtype with
  | Signed carrier -> carried true carrier
  | Unsigned carrier -> carried false carrier
  | Boolean ->
      let widen b = if b then 1L else 0L in
      Some { widen; narrow = ( <> ) 0L; signed = false }
  | Float | Complex -> None

let integer_updates { widen; narrow; signed } =
  let order = if signed then Int64.compare else Int64.unsigned_compare in
  List.map
    (fun (name, update, f) ->
      (name, update, fun a b -> narrow (f (widen a) (widen b))))
    [
      ("add", A.fetch_add, Int64.add);
      ("sub", A.fetch_sub, Int64.sub);
      ("and", A.fetch_and, Int64.logand);
      ("or", A.fetch_or, Int64.logor);
      ("xor", A.fetch_xor, Int64.logxor);
      ("min", A.fetch_min, fun a b -> if order a b < 0 then a else b);
      ("max", A.fetch_max, fun a b -> if order a b > 0 then a else b);
    ]

(* A double has over twice a float32's digits, so rounding twice is harmless. *)
let float_updates dtype =
  List.map
    (fun (name, update, f) ->
      (name, update, fun a b -> Nx.Dtype.of_float dtype (f a b)))
    [
      ("add", A.fetch_add, ( +. ));
      ("sub", A.fetch_sub, ( -. ));
      ("min", A.fetch_min, Float.min);
      ("max", A.fetch_max, Float.max);
    ]

(* Random bytes, seen from element 3 on, so that the handle starts mid-byte. *)
let against_model dtype ~same updates =
  let count = 24 and first = 3 in
  let fresh () =
    over dtype count (Sample.bytes random (Nx.Dtype.bytes dtype count))
  in
  let updates =
    ("exchange", A.exchange, fun _ x -> x)
    :: ("get", (fun h i _ -> A.get h i), fun old _ -> old)
    :: ( "set",
         (fun h i x ->
           let old = A.get h i in
           A.set h i x;
           old),
         fun _ x -> x )
    :: ( "compare_and_swap",
         (fun h i x -> A.compare_and_swap h i ~seen:(A.get h i) x),
         fun _ x -> x )
    :: updates
  in
  for _ = 1 to 20 do
    List.iter
      (fun (name, update, f) ->
        let a = fresh () and operands = Nx.to_array (fresh ()) in
        let model = Nx.to_array a in
        A.with_ (Nx.slice ~axis:0 ~start:first a) @@ fun h ->
        for i = first to count - 1 do
          let x = operands.(i) in
          Check.that (name ^ " returns the old element")
            (same model.(i) (update h (i - first) x));
          model.(i) <- f model.(i) x;
          let other = operands.(0) in
          if not (same other model.(i)) then
            Check.that "a failed swap returns the element"
              (same model.(i) (A.compare_and_swap h (i - first) ~seen:other x));
          Check.that
            (name ^ " changes its element, and no other")
            (Array.for_all2 same model (Nx.to_array a))
        done)
      updates
  done

let same_float a b =
  Int64.bits_of_float a = Int64.bits_of_float b
  || (Float.is_nan a && Float.is_nan b)

let test_dtype (type v s) (dtype : (v, s) Nx.Dtype.t) =
  Check.test ("every operation on " ^ Nx.Dtype.name dtype) @@ fun () ->
  let a = Nx.zeros dtype [| 2 |] in
  match (Nx.Dtype.kind dtype, integers dtype) with
  | _, Some integers ->
      against_model dtype ~same:( = ) (integer_updates integers)
  | Float, _ ->
      against_model dtype ~same:same_float (float_updates dtype);
      A.with_ a @@ fun h ->
      List.iter
        (fun update ->
          Check.invalid ~saying:[ Nx.Dtype.name dtype; "bitwise" ] (fun () ->
              update h 0 1.))
        [ A.fetch_and; A.fetch_or; A.fetch_xor ]
  | _ ->
      Check.invalid ~saying:[ Nx.Dtype.name dtype ] (fun () -> A.with_ a ignore)

let () = List.iter (fun (Nx.Dtype.Any dtype) -> test_dtype dtype) Nx.Dtype.all

let () =
  Check.test "floats compare by their bits" @@ fun () ->
  let a = Nx.of_array Float32 [| 3 |] [| 0.; nan; 0.1 |] in
  A.with_ a @@ fun h ->
  List.iteri
    (fun i seen -> ignore (A.compare_and_swap h i ~seen 7.))
    [ -0.; Float.neg nan; 0.2 ];
  Check.that "none matched" (not (Array.mem 7. (Nx.to_array a)));
  List.iteri
    (fun i seen -> ignore (A.compare_and_swap h i ~seen 7.))
    [ 0.; nan; 0.1 ];
  Check.floats ~expected:[| 7.; 7.; 7. |] (Nx.to_array a)

let () =
  Check.test "whatever was read can be swapped, any NaN too" @@ fun () ->
  (* Each 16-bit pattern, which as half of a float32 gives signalling NaNs. *)
  let patterns = Bytes.create (2 * 65536) in
  for i = 0 to 65535 do
    Bytes.set_uint16_le patterns (2 * i) i
  done;
  let check dtype =
    let count = 8 * Bytes.length patterns / Nx.Dtype.bits dtype in
    let a = over dtype count (Bytes.to_string patterns) in
    A.with_ a (fun h ->
        for i = 0 to count - 1 do
          ignore (A.compare_and_swap h i ~seen:(A.get h i) 1.)
        done);
    Check.that (Nx.Dtype.name dtype) (Nx.equal a (Nx.full dtype [| count |] 1.))
  in
  check Float64;
  check Float32;
  check Float16;
  check Bfloat16;
  check Float8_e4m3fn;
  check Float8_e5m2

let () =
  Check.test "positions are in C order, and checked" @@ fun () ->
  let a = Nx.zeros Uint8 [| 2; 3 |] in
  A.with_ a (fun h ->
      A.set h 4 9;
      List.iter
        (fun i ->
          Check.invalid ~saying:[ "Atomic.fetch_add"; string_of_int i ]
            (fun () -> A.fetch_add h i 1))
        [ -1; 6; max_int; min_int ];
      Check.invalid ~saying:[ "256"; "uint8" ] (fun () -> A.set h 0 256);
      Check.invalid ~saying:[ "-1" ] (fun () ->
          A.compare_and_swap h 0 ~seen:(-1) 1));
  Check.ints ~expected:[| 0; 0; 0; 0; 9; 0 |] (Nx.to_array a);
  A.with_ (Nx.zeros Uint8 [| 0 |]) (fun h ->
      Check.invalid (fun () -> A.get h 0));
  A.with_ (Nx.full Int4 [||] (-3)) (fun h ->
      Check.int ~expected:(-3) (A.get h 0))

let () =
  Check.test "a handle passes the door" @@ fun () ->
  let a = Nx.zeros Int16 [| 2; 2 |] in
  let buffer = Nx.buffer a and opens a () = A.with_ a ignore in
  Check.invalid ~saying:[ "contiguous" ] (opens (Nx.transpose a));
  Check.refused Read_only
    (opens (Nx.v Int16 (Nx.layout a) (Nx.Buffer.read_only buffer)));
  Check.that "it was held"
    (Nx.Claim.exclusive buffer (fun _ -> Check.refused Held_exclusive (opens a))
    = Some ());
  Nx.Work.fail (Nx.Work.start ~written:[ Any a ] ~read:[]) "no power";
  Check.lost (opens a);
  Check.int ~expected:0 (Probe.claims buffer);
  Nx.Buffer.free buffer;
  Check.refused Dead_buffer (opens a)

let () =
  Check.test "a handle claims until its scope ends, however it does"
  @@ fun () ->
  let a = Nx.zeros Int16 [| 2 |] and kept = ref [] in
  let keep h =
    Check.int ~expected:1 (Probe.claims (Nx.buffer a));
    kept := h :: !kept
  in
  A.with_ a keep;
  (try A.with_ a (fun h -> keep h; raise Exit) with Exit -> ());
  Check.unclaimed a;
  List.iter (fun h -> Check.invalid ~saying:[ "ended" ] (fun () -> A.get h 0))
    !kept

let () =
  Check.test "a handle keeps the bytes of a freed array" @@ fun () ->
  System.collect ();
  let before = Probe.live_bytes () and kept = ref None in
  let a = Nx.full Uint8 [| 1 lsl 21 |] 7 in
  A.with_ a (fun h ->
      Nx.Buffer.free (Nx.buffer a);
      Check.int ~expected:7 (A.get h 1_000_000);
      kept := Some h);
  Check.int ~expected:(before + (1 lsl 21)) (Probe.live_bytes ());
  kept := None;
  System.collect ();
  Check.int ~expected:before (Probe.live_bytes ())

let () =
  Check.test "an old handle on a loan does not keep the lender claimed"
  @@ fun () ->
  let a = Nx.zeros Int16 [| 2 |] in
  let on_lent =
    Nx.Claim.exclusive (Nx.buffer a) (fun lent ->
        A.with_ (Nx.v Int16 (Nx.layout a) lent) Fun.id)
  in
  let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
  let on_view = A.with_ (Nx.Work.view work a) Fun.id in
  Nx.Work.finish work;
  Check.that "it can be donated" (Option.is_some (Nx.donate ~why:"given" a));
  ignore (Sys.opaque_identity (on_lent, on_view))

let () =
  if Sys.backend_type = Native then
    Check.test "elements that are ints need no allocation" @@ fun () ->
    let check dtype =
      A.with_ (Nx.zeros dtype [| 4 |]) @@ fun h ->
      let before = Gc.minor_words () in
      A.set h 0 (A.get h 1);
      ignore (A.exchange h 0 1 + A.compare_and_swap h 0 ~seen:1 2);
      ignore (A.fetch_add h 1 1 + A.fetch_sub h 1 1 + A.fetch_min h 1 1);
      ignore (A.fetch_max h 1 1 + A.fetch_and h 2 1 + A.fetch_or h 2 1);
      ignore (A.fetch_xor h 2 1);
      Check.int ~expected:0 (int_of_float (Gc.minor_words () -. before))
    in
    check Int16;
    check Uint8;
    check Int4

let () = Check.run ()
