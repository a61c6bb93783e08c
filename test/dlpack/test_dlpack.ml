(* DLPack against tensors that C makes and reads. *)

module Nx = Nx_array
module Dlpack = Nx.Dlpack

type fields = {
  major : int;
  flags : int;
  data : int;
  device_type : int;
  device_id : int;
  ndim : int;
  code : int;
  bits : int;
  lanes : int;
  byte_offset : int;
  shape : int array;  (** Null if it is empty. *)
  strides : int array;  (** The same. *)
}
[@@warning "-unused-field"]

external make : fields -> nativeint = "test_make"
external fields : nativeint -> fields = "test_fields"
external deletions : unit -> int = "test_deletions"
external delete : nativeint -> unit = "test_delete_on_a_plain_thread"
external round_trip_in_c : Nx.any -> Nx.any = "test_round_trip_in_c"

let read_only = 1
let padded = 4
let address (a : _ Nx.t) = Nativeint.to_int (Nx.Buffer.address a.buffer)

(* The bytes behind every tensor that is made here: the int32s 0 to 15. *)
let iota = Nx.arange Int32 16

let matrix =
  {
    major = 1;
    flags = 0;
    data = address iota;
    device_type = 1;
    device_id = 0;
    ndim = 2;
    code = 0;
    bits = 32;
    lanes = 1;
    byte_offset = 0;
    shape = [| 2; 3 |];
    strides = [||];
  }

let import dtype fields = Nx.expect dtype (Dlpack.unsafe_import (make fields))
let ints a = Nx.to_array (Nx.Ops.cast Int16 a)

let with_export a f =
  let tensor = Dlpack.export a in
  f (fields tensor);
  delete tensor

(* First, while no other import awaits its deleter. *)
let () =
  Check.test "the deleter runs once, on another thread" @@ fun () ->
  let a = Nx.tidy_all (fun () -> import Int32 matrix) in
  let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
  Nx.Buffer.free a.buffer;
  Unix.sleepf 0.05;
  Check.int ~expected:0 (deletions ());
  Nx.Work.finish work;
  System.eventually "freed" (fun () -> deletions () = 1);
  ignore (Sys.opaque_identity (import Int32 matrix));
  System.collect ();
  System.eventually "collected" (fun () -> deletions () = 2)

let () =
  Check.test "a malformed tensor stays its owner's" @@ fun () ->
  let before = deletions () in
  [
    ({ matrix with major = 2 }, "version is 2");
    ({ matrix with ndim = -1 }, "ndim is -1");
    ({ matrix with ndim = 33 }, "rank 33");
    ({ matrix with shape = [||] }, "shape is null");
    ({ matrix with shape = [| 2; -3 |] }, "negative extent");
    ({ matrix with shape = [| max_int; max_int |] }, "too large");
    ({ matrix with strides = [| max_int; 1 |] }, "2^53");
    ({ matrix with strides = [| min_int; min_int |] }, "2^53");
    ({ matrix with strides = [| -(1 lsl 50); 1 |] }, "address space");
    ({ matrix with byte_offset = -4 }, "address space");
    ({ matrix with byte_offset = 2 }, "not aligned");
    ({ matrix with data = 0 }, "data is null");
    ({ matrix with code = 200 }, "type code 200");
    ({ matrix with bits = 24 }, "24 bits");
    ({ matrix with lanes = 0 }, "0 lanes");
    ({ matrix with bits = 4; lanes = 2; flags = padded }, "padded");
    ({ matrix with device_type = 8 }, "device type 8");
    ({ matrix with device_type = 12; device_id = 99_999 }, "device type 12");
    ({ matrix with device_type = 2; device_id = 99 }, "no GPU 99");
  ]
  |> List.iter (fun (fields, cause) ->
         Check.invalid ~saying:[ cause ] (fun () -> import Int32 fields));
  Check.invalid (fun () -> Dlpack.unsafe_import 0n);
  Nx.Buffer.free (import Int32 matrix).buffer;
  System.collect ();
  System.eventually "only that one" (fun () -> deletions () = before + 1)

let () =
  Check.test "strides, offsets and lanes" @@ fun () ->
  let reads expected fields =
    Check.ints ~expected (ints (import Int32 fields))
  in
  reads [| 0; 1; 2; 3; 4; 5 |] matrix;
  reads [| 1; 0; 3; 2 |]
    { matrix with byte_offset = 4; shape = [| 2; 2 |]; strides = [| 2; -1 |] };
  reads [| 2 |] { matrix with byte_offset = 8; ndim = 0; shape = [||] };
  reads [||] { matrix with data = 0; shape = [| 2; 0 |] };
  reads [| 0; 1; 4; 5 |]
    { matrix with ndim = 1; lanes = 2; shape = [| 2 |]; strides = [| 2 |] }

let () =
  Check.test "elements of less than a byte" @@ fun () ->
  let bytes = Nx.of_array Uint8 [| 3 |] [| 0xFE; 0x03; 0x18 |] in
  let row =
    { matrix with data = address bytes; bits = 4; ndim = 1; shape = [| 3 |] }
  in
  Check.ints ~expected:[| -2; -1; 3 |] (ints (import Int4 row));
  Check.ints ~expected:[| -8; 0; 3 |]
    (ints (import Int4 { row with byte_offset = 2; strides = [| -1 |] }));
  let spaced = import Int4 { row with flags = padded } in
  Check.ints ~expected:[| -2; 3; -8 |] (ints spaced);
  Check.refused Read_only (fun () -> Nx.set spaced [| 0 |] 1);
  Check.invalid ~saying:[ "inside a byte" ] (fun () ->
      Dlpack.export
        (Nx.slice ~axis:0 ~start:1
          (Nx.bitcast Int4 bytes |> Nx.index ~axis:0 0)));
  Check.unclaimed bytes

let () =
  Check.test "read-only, both ways" @@ fun () ->
  let a = import Int32 { matrix with flags = read_only } in
  Check.that "it reads" (Nx.get a [| 1; 0 |] = 3l);
  Check.refused Read_only (fun () -> Nx.Ops.neg ~out:a a);
  with_export a (fun it -> Check.int ~expected:read_only it.flags);
  with_export iota (fun it -> Check.int ~expected:0 it.flags)

let () =
  Check.test "an export has strides that others take for C order" @@ fun () ->
  let has expected a =
    with_export a (fun it -> Check.ints ~expected it.strides)
  in
  has [| 6; 3; 3; 1; 1 |] (Nx.zeros Int8 [| 1; 2; 1; 3; 1 |]);
  has [| 3; 3; 1 |] (Nx.zeros Int8 [| 2; 0; 3 |]);
  has [| 0; -1 |] (Nx.broadcast [| 2; 16 |] (Nx.slice ~axis:0 ~step:(-1) iota))

let () =
  Check.test "an export outlives its array" @@ fun () ->
  let before = System.live_bytes () in
  let tensor = Dlpack.export (Nx.full Int32 [| 1000 |] 7l) in
  Check.that "it is held" (System.live_bytes () >= before + 4000);
  let copy = import Int32 (fields tensor) in
  Check.that "it is whole" (Nx.get copy [| 999 |] = 7l);
  Nx.Buffer.free copy.buffer;
  delete tensor;
  Check.int ~expected:before (Probe.live_bytes ())

let () =
  Check.test "an export waits, and may be refused" @@ fun () ->
  let a = Nx.zeros Int8 [| 4 |] in
  let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
  System.interrupted (fun () -> ignore (Dlpack.export a));
  Nx.Work.fail work "cable cut";
  Check.lost (fun () -> Dlpack.export a);
  Check.unclaimed a;
  Nx.Buffer.free a.buffer;
  Check.refused Dead_buffer (fun () -> Dlpack.export a);
  Check.refused Dead_buffer (fun () -> round_trip_in_c (Any a));
  Check.invalid (fun () -> round_trip_in_c (Obj.magic 3));
  System.with_opened iota @@ fun _ opened ->
  Check.refused Off_host (fun () -> Dlpack.export opened)

let () =
  Check.test "the door sees overlap" @@ fun () ->
  let overlap a b =
    Check.refused Overlapping (fun () ->
        Nx.Ops.neg ~out:a (Nx.slice ~axis:0 ~step:(-1) b))
  in
  overlap (import Int32 matrix) (import Int32 matrix);
  overlap iota (import Int32 { matrix with ndim = 1; shape = [| 16 |] });
  System.with_file "abcdefgh" @@ fun path ->
  let map () =
    Nx.v Int8 (Nx.Layout.contiguous [| 8 |])
      (Nx.Buffer.map_file ~access:Read_write path)
  in
  let round_trip a = Nx.expect Int8 (round_trip_in_c (Any a)) and a = map () in
  overlap (map ()) (round_trip a);
  (* A small part that is lent meanwhile must not hide the whole. *)
  with_export (round_trip (Nx.slice ~axis:0 ~start:1 ~stop:2 a)) @@ fun _ ->
  let tail = Nx.slice ~axis:0 ~start:4 in
  overlap (tail (map ())) (round_trip (tail a))

let () =
  Check.test "every dtype and layout goes out and comes back" @@ fun () ->
  let gpu = Probe.simulated_gpu ~bytes:(1 lsl 24) in
  Sample.repeat 10 @@ fun random ->
  Nx.Dtype.all
  |> List.iter @@ fun (Nx.Dtype.Any dtype) ->
     let shape = Sample.shape ~axes:3 random in
     let a = Sample.array random dtype (Sample.layout random shape) in
     if Nx.Layout.offset a.layout * Nx.Dtype.bits dtype mod 8 = 0 then
       Check.that "on the host"
         (Nx.equal a (Nx.expect dtype (round_trip_in_c (Any a))));
     if not (Nx.Dtype.bits dtype < 8) then (
       let back =
         Nx.expect dtype (round_trip_in_c (Any (Nx.to_device gpu (Nx.copy a))))
       in
       Check.that "on the GPU" (Nx.Device.equal gpu (Nx.device back));
       Check.that "the same" (Nx.equal a (Nx.to_device Nx.Device.host back)))

(* The simulated GPU runs a kernel only when something waits for it. *)
let () =
  Check.test "a GPU's kernels end before the deleter runs" @@ fun () ->
  let gpu = Probe.simulated_gpu ~bytes:(1 lsl 20) in
  let owner =
    Nx.zeros ~device:gpu Int32 [| 2; 3 |] and described = ref matrix
  in
  with_export owner (( := ) described);
  System.collect ();
  Unix.sleepf 0.05;
  let before = deletions () and a = import Int32 !described in
  ignore (Nx.Ops.add ~out:a a (Nx.scalar Int32 5l));
  Nx.Buffer.free a.buffer;
  System.eventually "deleted" (fun () -> deletions () > before);
  (* Its addresses are the host's, so this reads with no wait. *)
  Check.ints ~expected:(Array.make 6 5)
    (ints (import Int32 { !described with device_type = 1 }));
  Nx.Buffer.free owner.buffer

let () = Check.run ()
