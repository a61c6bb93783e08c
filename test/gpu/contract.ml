(* What every device must do. NX_TEST_DEVICE is simulated, the default, or
   host, or cuda. *)

module Nx = Nx_array
module Device = Nx.Device

let missing_gpu () =
  let count = Device.cuda_count () in
  Check.invalid ~saying:[ "cuda" ] (fun () -> Device.cuda count);
  Check.invalid (fun () -> Device.cuda (-1));
  Check.that "the host is no GPU" (Device.cuda_index Device.host = None)

let fault _ =
  let host = Sample.iota Int32 [| 1000 |] in
  let a = Twin.up host in
  Check.lost (fun () ->
      Probe.gpu_fault Target.device;
      Twin.down (Nx.Ops.add a a));
  Check.lost (fun () -> Twin.down a);
  Check.int ~expected:499_500
    (Int32.to_int (Nx.get (Nx.Ops.sum Int32 host) [||]))

let () =
  Check.test "a GPU that is not there is a clear error" missing_gpu;
  Copies.register ();
  Operations.register ();
  Along_axes.register ();
  Products.register ();
  By_data.register ();
  User_kernels.register ();
  Fused_maps.register ();
  Shaped_kernels.register ();
  Numbers.register ();
  Lifetimes.register ();
  (* Last, because the GPU is of no use to this process afterwards. *)
  Target.on_gpu_unless_quick "a device fault is Lost" fault;
  Check.run ()
