(* Host arrays, their twins on the device, and the comparison of the two. *)

module Nx = Nx_array
module Dtype = Nx.Dtype
module Layout = Nx.Layout

(* [a]'s layout, on a copy of its whole buffer. *)
let on device (a : _ Nx.t) =
  Nx.v a.dtype a.layout (Nx.to_device device (Arrays.bytes_of a.buffer)).buffer

let up a = on Target.device a
let down a = on Nx.Device.host a

let describe (Nx.Any a) =
  Format.asprintf "%a %a" Dtype.pp a.dtype Layout.pp a.layout

let hex code =
  String.fold_left
    (fun low byte -> Printf.sprintf "%02x%s" (Char.code byte) low)
    "" code

let numbers a = Nx.to_array (Nx.Ops.cast Complex128 a)

(* Which elements that differ in their bits still agree. *)
type rule = Bits | Any_nan | Within of (Complex.t -> float)

let agree rule (x : Complex.t) (y : Complex.t) =
  let same x y =
    (Float.is_nan x && Float.is_nan y)
    || Int64.bits_of_float x = Int64.bits_of_float y
  in
  match rule with
  | Bits -> false
  | Any_nan ->
      (Float.is_nan x.re || Float.is_nan x.im)
      && same x.re y.re && same x.im y.im
  | Within bound -> x = y || Complex.norm (Complex.sub x y) <= bound x

let first_difference n differs = Seq.find differs (Seq.init n Fun.id)

(* Fails unless [actual], on any device, has the elements of [expected]. *)
let same ?(rule = Bits) ?(inputs = []) ~expected actual =
  let actual = down actual in
  Check.ints ~expected:(Nx.shape expected) (Nx.shape actual);
  if not (Nx.equal expected actual) then
    let wanted = Sample.codes expected and got = Sample.codes actual in
    let x = numbers expected and y = numbers actual in
    let differs i = wanted.(i) <> got.(i) && not (agree rule x.(i) y.(i)) in
    let input i (Nx.Any a as any) =
      match Nx.broadcast (Nx.shape expected) a with
      | a -> describe any ^ ", there 0x" ^ hex (Sample.codes a).(i)
      | exception Invalid_argument _ -> describe any
    in
    first_difference (Array.length got) differs
    |> Option.iter (fun i ->
           Check.fail "element %d: expected 0x%s, got 0x%s\n  out: %s%s" i
             (hex wanted.(i)) (hex got.(i))
             (describe (Any actual))
             (String.concat ""
                (List.map (fun a -> "\n  in: " ^ input i a) inputs)))

(* [actual] began as a twin of [before]: only its elements may have changed. *)
let written ?rule ?inputs ~before ~expected actual =
  let actual = down actual and wanted = down before in
  same ?rule ?inputs ~expected actual;
  Nx.transfer ~src:actual ~dst:wanted;
  let wanted = Nx.Buffer.to_string wanted.buffer
  and got = Nx.Buffer.to_string actual.buffer in
  if wanted <> got then
    first_difference (String.length got) (fun i -> wanted.[i] <> got.[i])
    |> Option.iter (fun i ->
           Check.fail "byte %d, beside %s: expected 0x%02x, got 0x%02x" i
             (describe (Any actual))
             (Char.code wanted.[i]) (Char.code got.[i]))

let is_on device a =
  Check.string ~expected:(Nx.Device.name device) (Nx.Device.name (Nx.device a))

(* A result that the device made is there, and is [expected]. *)
let fresh ?rule ?inputs ~expected actual =
  is_on Target.device actual;
  same ?rule ?inputs ~expected actual

(* The operation of that name gives the same on the device as on the host. *)
let named ?rule ?axes ?number name dtype inputs =
  let call move =
    Named.call name dtype ?axes ?number
      (List.map (fun a -> Nx.Any (move a)) inputs)
  in
  let (Nx.Any expected) = call Fun.id in
  let inputs = List.map (fun a -> Nx.Any a) inputs in
  fresh ?rule ~inputs ~expected (Nx.expect expected.dtype (call up))
