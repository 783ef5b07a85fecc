package bloomsmith

import (
	"cmp"
	"context"
	"slices"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// Info describes the filter.
func (f *Filter[K]) Info(ctx context.Context) (*Info, error) {
	info, err := f.info(ctx, f.client.session().router)
	return info, asError(err)
}

// Clear forgets every key. A retry cannot wipe keys that were added after the first try.
func (f *Filter[K]) Clear(ctx context.Context) error {
	err := f.change(ctx, "", func(uid string) *Error {
		request := &pb.ClearFilterRequest{Name: f.name, ExpectedUid: uid}
		_, err := unary(ctx, f.writer(), patient, request, pb.FilterServiceClient.ClearFilter)
		return err
	})
	if err == nil {
		f.excessRate.Store(0)
	}
	return asError(err)
}

// Delete deletes the filter. A retry cannot delete a newer filter of the same name.
func (f *Filter[K]) Delete(ctx context.Context) error {
	return asError(f.change(ctx, "", func(uid string) *Error {
		request := &pb.DeleteFilterRequest{Name: f.name, ExpectedUid: uid}
		_, err := unary(ctx, f.writer(), patient, request, pb.FilterServiceClient.DeleteFilter)
		return err
	}))
}

// Rename gives the filter a name that is free, and returns a handle to that name.
func (f *Filter[K]) Rename(ctx context.Context, newName string) (*Filter[K], error) {
	return f.rename(ctx, newName, false)
}

// RenameReplacing is [Filter.Rename], but deletes any filter of the new name in the same step.
func (f *Filter[K]) RenameReplacing(ctx context.Context, newName string) (*Filter[K], error) {
	return f.rename(ctx, newName, true)
}

func (f *Filter[K]) rename(ctx context.Context, newName string, replace bool) (*Filter[K], error) {
	if err := checkName(newName); err != nil {
		return nil, err
	}
	err := f.change(ctx, newName, func(uid string) *Error {
		request := &pb.RenameFilterRequest{
			Name: f.name, NewName: newName, Replace: replace, ExpectedUid: uid,
		}
		_, err := unary(ctx, f.writer(), patient, request, pb.FilterServiceClient.RenameFilter)
		return err
	})
	if err != nil {
		return nil, err
	}
	return CustomKeys(f.client.Filter(newName), f.write), nil
}

// writer is the router for changes, which always need a majority.
func (h *handle) writer() *router { return h.client.majority.router }

func (h *handle) info(ctx context.Context, r *router) (*Info, *Error) {
	if h.nameError != nil {
		return nil, h.nameError
	}
	request := &pb.GetFilterRequest{Name: h.name, Consistency: r.level}
	reply, err := unary(ctx, r, short, request, pb.FilterServiceClient.GetFilter)
	if err == nil && reply.Filter == nil {
		return nil, newError(ErrUnexpected, "the server's reply has no filter")
	}
	return reply.GetFilter(), err
}

// change makes a change that names the filter's uid, so that a retry cannot hit another filter.
// nameAfter is the name that the uid has once the change is made, or empty if the uid is gone.
func (h *handle) change(ctx context.Context, nameAfter string, try func(uid string) *Error) *Error {
	for {
		uid, err := h.uid(ctx)
		if err != nil {
			return err.withUncertainty(false)
		}
		err = try(uid)
		if err == nil {
			return nil
		}
		if err.Uncertain && (err.Kind == ErrUIDMismatch || err.Kind == ErrFilterNotFound) {
			return h.confirm(ctx, uid, nameAfter, err)
		}
		if err.Kind != ErrUIDMismatch {
			return err
		}
		// Someone else changed the filter between the two calls, and ours did nothing.
	}
}

// confirm finds out whether an earlier try made a change, or someone else renamed the filter.
func (h *handle) confirm(ctx context.Context, uid, nameAfter string, refusal *Error) *Error {
	found, err := h.find(ctx, "", func(info *Info) bool { return info.Uid == uid })
	if err != nil {
		return err.withUncertainty(true)
	}
	if found.GetName() == nameAfter {
		return nil
	}
	// A filter that is still there was neither cleared nor deleted, but may have been renamed.
	return refusal.withUncertainty(nameAfter != "")
}

// uid asks a majority, since a change that named a stale uid would never succeed.
func (h *handle) uid(ctx context.Context) (string, *Error) {
	info, err := h.info(ctx, h.writer())
	if err == nil || err.Kind != ErrDataLoss {
		return info.GetUid(), err
	}
	// Only a list describes a damaged filter.
	info, listErr := h.find(ctx, h.name, func(info *Info) bool { return info.Name == h.name })
	if info == nil {
		return "", cmp.Or(listErr, err)
	}
	return info.Uid, nil
}

func (h *handle) find(ctx context.Context, prefix string, isIt func(*Info) bool) (*Info, *Error) {
	all, err := h.client.WithConsistency(Majority).list(ctx, prefix)
	if i := slices.IndexFunc(all, isIt); i >= 0 {
		return all[i], nil
	}
	return nil, err
}
